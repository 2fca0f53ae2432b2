package io.graymq.interop.grpc;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Map;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** The Java SDK's program. The README in {@code tests/interop/grpc} says what it does. */
public final class Shop {
    private static final ClientServiceProvider SDK = ClientServiceProvider.loadService();
    private static final String TOPIC = "Orders";

    private Shop() {
    }

    public static void main(String[] arguments) throws Exception {
        var builder = ClientConfiguration.newBuilder()
            .setEndpoints(System.getenv("ROCKETMQ_ENDPOINTS")).setRequestTimeout(Duration.ofSeconds(30));
        if (System.getenv("ACCESS_KEY") != null) {
            builder.setCredentialProvider(
                new StaticSessionCredentialsProvider(System.getenv("ACCESS_KEY"), System.getenv("SECRET_KEY")));
        }
        switch (arguments[0]) {
            case "send" -> send(builder.build());
            case "push" -> push(builder.build());
            default -> simple(builder.build());
        }
    }

    private static void send(ClientConfiguration configuration) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        try (Producer producer = SDK.newProducerBuilder().setClientConfiguration(configuration).setTopics(TOPIC)
            .setTransactionChecker(message -> TransactionResolution.COMMIT).build()) {
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                String[] words = line.split(" ");
                sendOne(producer, words[0], words[1], words[2]);
                System.out.println("sent");
            }
        }
    }

    private static void sendOne(Producer producer, String kind, String tag, String body) throws ClientException {
        var message = SDK.newMessageBuilder().setTopic(TOPIC).setTag(tag).setBody(body.getBytes(UTF_8))
            .setKeys("order-7").addProperty("city", "东莞");
        long inAnHour = System.currentTimeMillis() + Duration.ofHours(1).toMillis();
        switch (kind) {
            case "plain" -> producer.send(message.build());
            case "fifo" -> producer.send(message.setMessageGroup("customer-1").build());
            case "timed" -> producer.send(message.setDeliveryTimestamp(inAnHour).build());
            case "recalled" -> producer.recallMessage(
                TOPIC, producer.send(message.setDeliveryTimestamp(inAnHour).build()).getRecallHandle());
            default -> {
                var transaction = producer.beginTransaction();
                producer.send(message.build(), transaction);
                if (kind.equals("commit")) {
                    transaction.commit();
                } else if (kind.equals("rollback")) {
                    transaction.rollback();
                }
            }
        }
    }

    private static void push(ClientConfiguration configuration) throws Exception {
        SDK.newPushConsumerBuilder().setClientConfiguration(configuration)
            .setConsumerGroup(System.getenv("GROUP")).setSubscriptionExpressions(subscriptions())
            .setMessageListener(message -> handle(message) ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE).build();
        Thread.currentThread().join();
    }

    private static void simple(ClientConfiguration configuration) throws ClientException {
        var consumer = SDK.newSimpleConsumerBuilder().setClientConfiguration(configuration)
            .setConsumerGroup(System.getenv("GROUP")).setSubscriptionExpressions(subscriptions())
            .setAwaitDuration(Duration.ofSeconds(5)).build();
        while (true) {
            for (MessageView message : consumer.receive(16, Duration.ofHours(12))) {
                if (handle(message)) {
                    consumer.ack(message);
                } else {
                    consumer.changeInvisibleDuration(message, Duration.ofSeconds(1));
                }
            }
        }
    }

    private static Map<String, FilterExpression> subscriptions() {
        return Map.of(TOPIC, new FilterExpression(System.getenv("TAGS")));
    }

    private static boolean handle(MessageView message) {
        String body = UTF_8.decode(message.getBody()).toString();
        int attempt = message.getDeliveryAttempt();
        System.out.println(new Gson().toJson(Map.of("body", body, "attempt", attempt,
            "tag", message.getTag().orElse(""), "keys", message.getKeys(),
            "city", message.getProperties().getOrDefault("city", ""))));
        return !body.equals("flaky") || attempt > 1;
    }
}
