package io.graymq.interop.spring;

import static io.graymq.interop.Waiting.await;
import static org.assertj.core.api.Assertions.assertThat;

import io.graymq.interop.Graymq;
import io.graymq.interop.Lane;
import io.graymq.interop.spring.Shop.Order;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.api.parallel.ResourceLock;
import org.springframework.messaging.support.MessageBuilder;

/** The starter's template, listeners and transactions. */
@ResourceLock(Instance.LOGGING)
class StarterTest {
    private static final String PAID = Shop.TOPIC + ":paid";

    private Graymq graymq;

    @BeforeEach
    void startBroker(@TempDir Path folder) {
        graymq = new Graymq(folder, List.of("--memory", "--topic", Shop.TOPIC + ":4", "--group", Shop.GROUP,
            "--set", "transactionCheckInterval=1000", "--set", "transactionTimeOut=1000"));
    }

    @AfterEach
    void stopBroker() {
        graymq.close();
    }

    @Test
    void theListenerGetsWhatTheTemplateSendsWithItsTag() {
        try (Instance shop = Instance.start(graymq, Lane.NORMAL)) {
            send(shop, Shop.TOPIC + ":created", "teapot");
            expectBilled(shop, send(shop, PAID, "茶杯"));
        }
    }

    @Test
    void onlyCommittedTransactionsArrive() {
        try (Instance shop = Instance.start(graymq, Lane.NORMAL)) {
            transact(shop, RocketMQLocalTransactionState.ROLLBACK);
            expectBilled(shop, List.of(
                transact(shop, RocketMQLocalTransactionState.COMMIT),
                transact(shop, RocketMQLocalTransactionState.UNKNOWN)));
        }
    }

    @Test
    void aCanaryDiffersOnlyInItsNameServer() {
        try (Instance running = Instance.start(graymq, Lane.NORMAL);
             Instance canary = Instance.start(graymq, Lane.GRAY)) {
            List<Order> marked = send(canary, PAID, "kettle");
            List<Order> unmarked = send(running, PAID, "teapot");

            expectBilled(running, unmarked);
            expectBilled(canary, marked);
        }
    }

    private static List<Order> send(Instance shop, String destination, String item) {
        List<Order> orders = IntStream.range(0, 8).mapToObj(id -> new Order(id, item)).toList();
        orders.forEach(order -> shop.template().syncSend(destination, order));
        return orders;
    }

    private static Order transact(Instance shop, RocketMQLocalTransactionState decision) {
        Order order = new Order(0, decision.name());
        shop.template()
            .sendMessageInTransaction(PAID, MessageBuilder.withPayload(order).build(), decision);
        return order;
    }

    private static void expectBilled(Instance shop, List<Order> orders) {
        List<Order> billed = shop.billing().billed;
        await("the orders").untilAsserted(() -> assertThat(billed).containsAll(orders));
        assertThat(billed).containsExactlyInAnyOrderElementsOf(orders);
    }
}
