package io.graymq.interop.spring;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.messaging.Message;
import org.springframework.stereotype.Component;

/** An ordinary application, which knows nothing of graymq or of lanes. */
@SpringBootApplication(proxyBeanMethods = false)
class Shop {
    static final String TOPIC = "Orders";
    static final String GROUP = "billing";

    /** Travels as JSON. */
    public record Order(int id, String item) {
    }

    @Component
    @RocketMQMessageListener(topic = TOPIC, selectorExpression = "${billing.tags:paid}", consumerGroup = GROUP)
    static class Billing implements RocketMQListener<Order> {
        final List<Order> billed = new CopyOnWriteArrayList<>();
        final AtomicInteger failures = new AtomicInteger();
        @Value("${billing.broken:false}")
        private boolean broken;

        @Override
        public void onMessage(Order order) {
            if (broken) {
                failures.incrementAndGet();
                throw new IllegalStateException("this build cannot bill");
            }
            billed.add(order);
        }
    }

    /** Decides as the sender's argument says, and commits what that left open. */
    @RocketMQTransactionListener
    @SuppressWarnings("rawtypes") // The starter's interface declares raw messages.
    static class Payments implements RocketMQLocalTransactionListener {
        @Override
        public RocketMQLocalTransactionState executeLocalTransaction(Message message, Object decision) {
            return (RocketMQLocalTransactionState) decision;
        }

        @Override
        public RocketMQLocalTransactionState checkLocalTransaction(Message message) {
            return RocketMQLocalTransactionState.COMMIT;
        }
    }
}
