package io.graymq.benches;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * One producer and one consumer, on a new topic. If records are marked, a second consumer of the group connects to
 * the gray address. An order is {@code NORMAL_ADDRESS GRAY_ADDRESS COUNT MARKED_PERCENT}.
 */
public final class KafkaLoad {
    private static final int BODY_BYTES = 1024;
    private static final int PARTITIONS = 4;
    /** The most records that are sent and not yet consumed. */
    private static final int WINDOW = 20_000;

    private final String name = "bench-" + UUID.randomUUID();
    private final Semaphore window = new Semaphore(WINDOW);
    private final Semaphore assigned = new Semaphore(0);
    private final AtomicBoolean isOver = new AtomicBoolean();

    private KafkaLoad() {
    }

    public static void main(String[] arguments) throws Exception {
        Orders.serve(words -> {
            int marked = Integer.parseInt(words[3]);
            List<String> consumers = marked > 0 ? List.of(words[0], words[1]) : List.of(words[0]);
            return new KafkaLoad().run(consumers, Long.parseLong(words[2]), marked);
        });
    }

    private double run(List<String> addresses, long count, int marked) throws Exception {
        var threads = Executors.newCachedThreadPool();
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", addresses.get(0)))) {
            admin.createTopics(List.of(new NewTopic(name, PARTITIONS, (short) 1))).all().get();
            // With one address, the consumers share the partitions.
            int share = PARTITIONS * (int) addresses.stream().distinct().count() / addresses.size();
            List<Future<?>> consumers = new ArrayList<>();
            addresses.forEach(address -> consumers.add(threads.submit(() -> consume(address, share))));
            Orders.acquire(assigned, addresses.size());
            double rate = send(addresses.get(0), count, marked);
            isOver.set(true);
            for (Future<?> consumer : consumers) {
                consumer.get();
            }
            admin.deleteTopics(List.of(name)).all().get();
            return rate;
        } finally {
            threads.shutdownNow();
        }
    }

    private void consume(String address, int share) {
        Map<String, Object> settings = Map.of("bootstrap.servers", address, "group.id", name,
            "auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(name));
            while (consumer.assignment().size() != share) {
                consumer.poll(Duration.ofMillis(100));
            }
            assigned.release();
            while (!isOver.get()) {
                window.release(consumer.poll(Duration.ofMillis(100)).count());
            }
        }
    }

    private double send(String address, long count, int marked) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", address);
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            byte[] body = Orders.noise(BODY_BYTES);
            producer.partitionsFor(name);
            long began = System.nanoTime();
            for (long number = 1; number <= count; number++) {
                Orders.acquire(window, 1);
                var record = new ProducerRecord<byte[], byte[]>(name, body);
                if (Orders.isMarked(number, marked)) {
                    record.headers().add("grayFlag", "true".getBytes(UTF_8));
                }
                producer.send(record);
            }
            Orders.acquire(window, WINDOW);
            return Orders.rateSince(began, count);
        }
    }
}
