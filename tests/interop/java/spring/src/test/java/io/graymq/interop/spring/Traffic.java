package io.graymq.interop.spring;

import io.graymq.interop.spring.Shop.Order;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;

/** Another team's producer, which sends 50 orders a second with one tag. Each order's item is that tag. */
final class Traffic implements AutoCloseable {
    private static final int INTERVAL_MILLIS = 20;

    private final DefaultMQProducer producer;
    private final FutureTask<List<Order>> sending;
    private volatile boolean stopped;

    Traffic(String nameServer, String tag) throws MQClientException {
        producer = new DefaultMQProducer(tag);
        producer.setNamesrvAddr(nameServer);
        producer.setSendMsgTimeout(15_000);
        producer.start();
        sending = new FutureTask<>(() -> send(tag));
        new Thread(sending).start();
    }

    /** Returns all that was sent, and fails if a send has failed. */
    List<Order> stop() throws InterruptedException, ExecutionException {
        stopped = true;
        return sending.get();
    }

    @Override
    public void close() {
        stopped = true;
        producer.shutdown();
    }

    private List<Order> send(String tag) throws Exception {
        List<Order> sent = new ArrayList<>();
        for (int id = 0; !stopped; id++) {
            byte[] json = "{\"id\": %d, \"item\": \"%s\"}".formatted(id, tag).getBytes(StandardCharsets.UTF_8);
            producer.send(new Message(Shop.TOPIC, tag, "order-" + id, json));
            sent.add(new Order(id, tag));
            Thread.sleep(INTERVAL_MILLIS);
        }
        return sent;
    }
}
