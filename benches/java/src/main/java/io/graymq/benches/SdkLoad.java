package io.graymq.benches;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;

/**
 * The official gRPC SDK with its default of TLS, on one topic and one group. An order is
 * {@code send|receive|latency ENDPOINTS NAME BODY_BYTES THREADS COUNT}. The answer to {@code latency} is one over the
 * median, in seconds.
 */
public final class SdkLoad {
    private static final ClientServiceProvider SDK = ClientServiceProvider.loadService();
    private static final Duration PATIENCE = Duration.ofSeconds(30);
    private static final Duration INVISIBLE = Duration.ofMinutes(10);
    private static final int BATCH = 32;
    private static final long LATENCY_PAUSE_NANOS = 10_000_000;

    private final ClientConfiguration configuration;
    private final String name;
    private final byte[] body;
    private final int threads;
    private final int count;

    private SdkLoad(String[] words) {
        configuration = ClientConfiguration.newBuilder().setEndpoints(words[1]).setRequestTimeout(PATIENCE).build();
        name = words[2];
        body = Orders.noise(Integer.parseInt(words[3]));
        threads = Integer.parseInt(words[4]);
        count = Integer.parseInt(words[5]);
    }

    public static void main(String[] arguments) throws Exception {
        Orders.serve(words -> switch (words[0]) {
            case "send" -> new SdkLoad(words).sendRate();
            case "receive" -> new SdkLoad(words).receiveRate();
            case "latency" -> 1 / new SdkLoad(words).medianLatency();
            default -> throw new IllegalArgumentException(words[0]);
        });
    }

    /** Threads share one producer, and each waits for its sends. */
    private double sendRate() throws Exception {
        try (Producer producer = producer()) {
            long began = System.nanoTime();
            Orders.share(count, threads, number -> send(producer, body));
            return Orders.rateSince(began, count);
        }
    }

    /** Threads share one consumer, and each takes its part of the backlog. */
    private double receiveRate() throws Exception {
        try (SimpleConsumer consumer = consumer()) {
            long began = System.nanoTime();
            Orders.share(threads, threads, thread ->
                receive(consumer, count * (thread + 1) / threads - count * thread / threads, message -> {}));
            return Orders.rateSince(began, count);
        }
    }

    /** Seconds from just before a send until a waiting consumer has the message. */
    private double medianLatency() throws Exception {
        List<Long> nanos = new ArrayList<>();
        try (Producer producer = producer(); SimpleConsumer consumer = consumer()) {
            Orders.Step sender = number -> {
                for (int sent = 0; sent < count; sent++) {
                    LockSupport.parkNanos(LATENCY_PAUSE_NANOS);
                    send(producer, ByteBuffer.wrap(body.clone()).putLong(System.nanoTime()).array());
                }
            };
            Orders.Step receiver = number ->
                receive(consumer, count, message -> nanos.add(System.nanoTime() - message.getBody().getLong()));
            Orders.share(2, 2, number -> (number == 0 ? sender : receiver).take(number));
        }
        nanos.sort(null);
        return nanos.get(nanos.size() / 2) / 1e9;
    }

    private Producer producer() throws ClientException {
        // A retry would hide a failure.
        return SDK.newProducerBuilder().setClientConfiguration(configuration).setTopics(name).setMaxAttempts(1).build();
    }

    private SimpleConsumer consumer() throws ClientException {
        return SDK.newSimpleConsumerBuilder().setClientConfiguration(configuration).setConsumerGroup(name)
            .setSubscriptionExpressions(Map.of(name, FilterExpression.SUB_ALL))
            .setAwaitDuration(Duration.ofSeconds(5)).build();
    }

    private void send(Producer producer, byte[] content) throws ClientException {
        producer.send(SDK.newMessageBuilder().setTopic(name).setTag("TagA").setBody(content).build());
    }

    /** Receives exactly so many messages. Each is acknowledged before the next receive. */
    private static void receive(SimpleConsumer consumer, long wanted, Consumer<MessageView> listener)
        throws ClientException {
        long lastArrival = System.nanoTime();
        for (long left = wanted; left > 0; ) {
            List<MessageView> batch = consumer.receive((int) Math.min(BATCH, left), INVISIBLE);
            batch.forEach(listener);
            batch.stream().map(consumer::ackAsync).toList().forEach(CompletableFuture::join);
            left -= batch.size();
            if (!batch.isEmpty()) {
                lastArrival = System.nanoTime();
            } else if (System.nanoTime() - lastArrival > PATIENCE.toNanos()) {
                throw new IllegalStateException(left + " messages did not come");
            }
        }
    }
}
