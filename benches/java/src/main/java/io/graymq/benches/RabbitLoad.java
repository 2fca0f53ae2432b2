package io.graymq.benches;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import java.io.IOException;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Semaphore;

/**
 * One producer with confirms and one consumer, on a new classic queue. If messages are marked, a second consumer
 * connects to the gray address. An order is {@code NORMAL_ADDRESS GRAY_ADDRESS COUNT MARKED_PERCENT PERSISTENT}.
 */
public final class RabbitLoad {
    private static final int BODY_BYTES = 1024;
    private static final int PREFETCH = 250;
    /** The most messages that are sent and not yet consumed. */
    private static final int WINDOW = 2000;

    private RabbitLoad() {
    }

    public static void main(String[] arguments) throws Exception {
        Orders.serve(words -> {
            try (Connection producer = connect(words[0]);
                Connection old = connect(words[0]);
                Connection canary = connect(words[1])) {
                Channel channel = producer.createChannel();
                String queue = "bench-" + UUID.randomUUID();
                channel.queueDeclare(queue, true, false, false, null);
                var window = new Semaphore(WINDOW);
                int marked = Integer.parseInt(words[3]);
                consume(old, queue, window);
                if (marked > 0) {
                    consume(canary, queue, window);
                }
                return send(channel, queue, window, Boolean.parseBoolean(words[4]), marked, Long.parseLong(words[2]));
            }
        });
    }

    private static Connection connect(String address) throws Exception {
        var factory = new ConnectionFactory();
        factory.setUri("amqp://" + address);
        // A reconnection would hide a failure.
        factory.setAutomaticRecoveryEnabled(false);
        return factory.newConnection();
    }

    private static void consume(Connection connection, String queue, Semaphore window) throws IOException {
        Channel channel = connection.createChannel();
        channel.basicQos(PREFETCH);
        channel.basicConsume(queue, false, (tag, delivery) -> {
            channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
            window.release();
        }, tag -> {});
    }

    private static double send(Channel channel, String queue, Semaphore window, boolean persistent, int marked,
        long count) throws Exception {
        channel.confirmSelect();
        BasicProperties plain = new BasicProperties.Builder().deliveryMode(persistent ? 2 : 1).build();
        BasicProperties gray = plain.builder().headers(Map.of("grayFlag", "true")).build();
        byte[] body = Orders.noise(BODY_BYTES);
        long began = System.nanoTime();
        for (long number = 1; number <= count; number++) {
            Orders.acquire(window, 1);
            channel.basicPublish("", queue, Orders.isMarked(number, marked) ? gray : plain, body);
        }
        channel.waitForConfirmsOrDie(Orders.PATIENCE_MILLIS);
        Orders.acquire(window, WINDOW);
        return Orders.rateSince(began, count);
    }
}
