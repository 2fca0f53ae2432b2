package com.example;

import static org.assertj.core.api.Assertions.assertThat;

import io.graymq.kit.junit.AutoConfigureGraymq;
import io.graymq.kit.junit.GraymqServer;
import io.graymq.kit.junit.NewMessage;
import io.graymq.kit.junit.StoredMessage;
import java.util.HashSet;
import java.util.Set;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.test.annotation.DirtiesContext;

@SpringBootTest
@AutoConfigureGraymq(topics = "Orders", groups = "billing")
class BillingTest {
    @Autowired
    private GraymqServer graymq;

    @BeforeEach
    void awaitTheService() {
        graymq.reset();
        graymq.awaitMembers("billing", 1);
    }

    @Test
    void aBadOrderIsRetriedAndThenGivenUp() {
        graymq.send(NewMessage.of("Orders", "garbage"));
        StoredMessage dead = graymq.retryUntilDeadLetters("billing", 1).get(0);
        assertThat(dead.text()).isEqualTo("garbage");
        assertThat(graymq.messages("%RETRY%billing")).hasSize(3);
    }

    @Test
    @DirtiesContext
    void aCanaryIsReleasedAndNoOrderIsLost(@Autowired Billing stable) {
        graymq.startRelease("billing", 50);
        String onTheGrayPort = "--rocketmq.name-server=" + graymq.namesrvAddr("gray");
        try (var canary = SpringApplication.run(Billing.class, onTheGrayPort)) {
            graymq.awaitMembers("billing", "gray", 1);
            for (int n = 0; n < 100; n++) {
                graymq.send(NewMessage.of("Orders", "order " + n).key("user-" + n));
            }
            graymq.awaitDrained("billing");
            graymq.awaitVerdict("billing", "healthy");
            graymq.finishRelease("billing");

            Set<String> billed = new HashSet<>(stable.billed);
            billed.addAll(canary.getBean(Billing.class).billed);
            assertThat(billed).hasSize(100);
        }
    }
}
