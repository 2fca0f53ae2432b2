package io.graymq.interop;

import static io.graymq.interop.Waiting.await;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.graymq.kit.junit.Fault;
import io.graymq.kit.junit.Fault.Requests;
import io.graymq.kit.junit.GraymqExtension;
import io.graymq.kit.junit.NewMessage;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.function.Predicate;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.exception.RemotingException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** The kit's JUnit extension, and its controls as the official client meets them. */
class ExtensionTest {
    private static final String TOPIC = "Orders";
    private static final String GROUP = "billing";

    @RegisterExtension
    final GraymqExtension graymq = GraymqExtension.builder().topic(TOPIC, 4).group(GROUP).lane("blue")
        .set("messageDelayLevel", "1h 1h 1h 1h").build();

    private final List<Runnable> cleanups = new ArrayList<>();

    @AfterEach
    void stopClients() {
        cleanups.forEach(Runnable::run);
    }

    @Test
    void eachLaneHasItsAddressAndGoesOnAfterAReset() throws Exception {
        List<String> normal = consume("normal", message -> true);
        List<String> blue = consume("blue", message -> true);
        graymq.awaitMembers(GROUP, "blue", 1);
        graymq.awaitMembers(GROUP, 2);

        for (String round : List.of("1", "2")) {
            graymq.send(message("plain " + round));
            graymq.send("blue", message("blue " + round));
            graymq.awaitDrained(GROUP);
            graymq.reset();
            assertThat(graymq.peek(TOPIC)).isEmpty();
        }

        assertThat(normal).containsExactly("plain 1", "plain 2");
        assertThat(blue).containsExactly("blue 1", "blue 2");
    }

    @Test
    void aMessageThatFailsAfterAResetIsNotRetried() throws Exception {
        CountDownLatch reset = new CountDownLatch(1);
        List<String> seen = consume("normal", message -> {
            await("the reset").until(() -> reset.getCount() == 0);
            return body(message).equals("later");
        });
        graymq.send(message("earlier"));
        await("the first message").until(() -> !seen.isEmpty());

        graymq.reset();
        reset.countDown();
        graymq.send(message("later"));
        graymq.awaitDrained(GROUP);
        graymq.advanceClock(Duration.ofDays(1));

        assertThat(graymq.peek("%RETRY%" + GROUP)).isEmpty();
        assertThat(seen).containsExactly("earlier", "later");
    }

    @Test
    void theClockBringsARetry() throws Exception {
        List<String> seen = consume("normal", message -> message.getReconsumeTimes() == 1);
        graymq.send(message("twice"));
        graymq.awaitDrained(GROUP, "normal");
        assertThat(seen).hasSize(1);

        graymq.advanceClock(Duration.ofHours(1));

        await("the retry").untilAsserted(() -> assertThat(seen).containsExactly("twice", "twice"));
    }

    @Test
    void theClockMayBeAdvancedBeforeTheFailureIsReported() throws Exception {
        CountDownLatch advanced = new CountDownLatch(1);
        List<String> seen = consume("normal", message -> {
            await("the advance").until(() -> advanced.getCount() == 0);
            return message.getReconsumeTimes() == 2;
        });
        graymq.send(NewMessage.of(TOPIC, "thrice"));
        await("the first call").until(() -> !seen.isEmpty());

        graymq.advanceClock(Duration.ofHours(1));
        advanced.countDown();
        await("the first retry").until(() -> seen.size() == 2);
        graymq.deliverNextRetry(GROUP);

        await("the second retry").until(() -> seen.size() == 3);
        assertThat(graymq.deadLetters(GROUP)).isEmpty();
    }

    @Test
    void clientsGoOnAfterAnOutage() throws Exception {
        DefaultMQProducer producer = producer();
        List<String> seen = consume("normal", message -> true);
        producer.send(message("before"));
        graymq.awaitDrained(GROUP);

        graymq.stopBroker();
        assertThatThrownBy(() -> producer.send(message("refused"))).hasStackTraceContaining("connect to");
        graymq.send(NewMessage.of(TOPIC, "meanwhile").key("k").tag("paid"));
        graymq.resumeBroker();
        producer.send(message("after"));

        await("the messages").untilAsserted(() ->
            assertThat(seen).containsExactlyInAnyOrder("before", "meanwhile", "after"));
        assertThat(graymq.awaitMessage(TOPIC, "k").tag()).isEqualTo("paid");
        assertThat(graymq.awaitMessage(TOPIC, it -> it.keys().contains("k")).text()).isEqualTo("meanwhile");
        graymq.pauseBroker();
        assertThatThrownBy(() -> producer.send(message("unanswered"), 300))
            .isInstanceOfAny(MQClientException.class, RemotingException.class);
        graymq.restartBroker();
    }

    @Test
    void aProducerRetriesPastFaultsAndStoresOnce() throws Exception {
        DefaultMQProducer producer = producer();
        graymq.addFault(Fault.code(Requests.SEND, 14).topic(TOPIC).times(1));
        graymq.addFault(Fault.delay(Requests.SEND, Duration.ofMillis(50)).times(1));
        producer.send(message("retried"));

        graymq.addFault(Fault.disconnect(Requests.SEND));
        assertThatThrownBy(() -> producer.send(message("lost"), 5000))
            .isInstanceOfAny(MQClientException.class, RemotingException.class);
        graymq.clearFaults();
        producer.send(message("afterwards"));

        assertThat(graymq.peek(TOPIC)).extracting(ExtensionTest::body).containsExactly("retried", "afterwards");
    }

    @Test
    void peekShowsWhatWasSentEvenIfTheClientCompressedIt() throws Exception {
        String large = "茶".repeat(10_000);
        String id = producer().send(new Message(TOPIC, "paid", "order-7", large.getBytes(UTF_8))).getMsgId();
        graymq.send("gray", new Message(TOPIC, new byte[] {0, -1}));

        List<MessageExt> stored = graymq.peek(TOPIC);

        assertThat(stored.get(0))
            .extracting(MessageExt::getMsgId, Message::getTags, Message::getKeys, ExtensionTest::body)
            .containsExactly(id, "paid", "order-7", large);
        assertThat(stored.get(1).getBody()).containsExactly(0, -1);
        assertThat(stored.get(1).getProperty("GRAY_LANE")).isEqualTo("gray");
    }

    @Test
    void mistakesNameTheirCause() {
        assertThatThrownBy(() -> graymq.peek("Unknown")).hasMessageContaining("topic Unknown does not exist");
        assertThatThrownBy(() -> graymq.namesrvAddr("green")).hasMessageContaining("lane green");
        assertThatThrownBy(GraymqExtension.builder().set("maxMessageSize", "big").build()::namesrvAddr)
            .hasMessageContaining("maxMessageSize");
        assertThatThrownBy(GraymqExtension.builder().binary(Path.of("absent")).build()::namesrvAddr)
            .hasMessageContaining("GRAYMQ_BIN");
    }

    /** Starts a member, and returns the bodies that its listener has been called with. */
    private List<String> consume(String lane, Predicate<MessageExt> succeeds) throws MQClientException {
        List<String> seen = new CopyOnWriteArrayList<>();
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(GROUP);
        consumer.setNamesrvAddr(graymq.namesrvAddr(lane));
        consumer.setInstanceName(UUID.randomUUID().toString());
        consumer.setMqClientApiTimeout(15_000);
        consumer.setPersistConsumerOffsetInterval(100);
        consumer.subscribe(TOPIC, "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            seen.add(body(messages.get(0)));
            return succeeds.test(messages.get(0))
                ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER;
        });
        cleanups.add(consumer::shutdown);
        consumer.start();
        return seen;
    }

    private DefaultMQProducer producer() throws MQClientException {
        DefaultMQProducer producer = new DefaultMQProducer("checkout");
        producer.setNamesrvAddr(graymq.namesrvAddr());
        producer.setInstanceName(UUID.randomUUID().toString());
        producer.setSendMsgTimeout(15_000);
        producer.setMqClientApiTimeout(15_000);
        cleanups.add(producer::shutdown);
        producer.start();
        return producer;
    }

    private static Message message(String body) {
        return new Message(TOPIC, body.getBytes(UTF_8));
    }

    private static String body(Message message) {
        return new String(message.getBody(), UTF_8);
    }
}
