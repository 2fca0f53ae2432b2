package io.graymq.interop.spring;

import static io.graymq.interop.Waiting.await;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.graymq.kit.junit.AutoConfigureGraymq;
import io.graymq.kit.junit.GraymqServer;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.rocketmq.client.annotation.RocketMQMessageListener;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.core.RocketMQClientTemplate;
import org.apache.rocketmq.client.core.RocketMQListener;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.context.annotation.Import;

/** An application on the starter for the gRPC SDK, as a canary of a FIFO group. */
@AutoConfigureGraymq(topics = "Orders:4", fifoGroups = "billing", lane = "gray")
@SpringBootTest(properties = {
    "rocketmq.producer.topic=Orders", "rocketmq.producer.request-timeout=30", "logging.level.root=error"})
class GrpcStarterTest {
    @Autowired
    private GraymqServer graymq;

    @Test
    void theListenerGetsWhatTheTemplateSendsInItsLane(
        @Autowired RocketMQClientTemplate template, @Autowired Billing billing) {
        graymq.awaitMembers("billing", "gray", 1);

        for (String body : List.of("first", "flaky", "last")) {
            template.syncSendFifoMessage("Orders:paid", body, "customer-1");
        }
        template.syncSendNormalMessage("Orders:cancelled", "filtered");
        template.syncSendDelayMessage("Orders:paid", "timed", Duration.ofHours(1));
        await("the group").untilAsserted(() ->
            assertThat(billing.attempts).containsExactly("first", "flaky", "flaky", "last"));

        graymq.advanceClock(Duration.ofHours(1));
        graymq.awaitDrained("billing", "gray");
        assertThat(billing.attempts).endsWith("last", "timed");
        assertThat(graymq.messages("Orders")).hasSize(5)
            .allMatch(it -> "gray".equals(it.properties().get("GRAY_LANE")));
    }

    @SpringBootConfiguration
    @EnableAutoConfiguration
    @Import(Billing.class)
    static class Application {
    }

    /** It fails the first attempt at the body {@code flaky}. */
    @RocketMQMessageListener(topic = "Orders", tag = "paid", consumerGroup = "billing", requestTimeout = 30)
    public static class Billing implements RocketMQListener {
        final List<String> attempts = new CopyOnWriteArrayList<>();

        @Override
        public ConsumeResult consume(MessageView message) {
            String body = UTF_8.decode(message.getBody()).toString();
            attempts.add(body);
            boolean fails = body.equals("flaky") && message.getDeliveryAttempt() == 1;
            return fails ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
        }
    }
}
