package com.example;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** The service under test. It knows nothing of graymq. */
@SpringBootApplication(proxyBeanMethods = false)
@RocketMQMessageListener(topic = "Orders", consumerGroup = "billing", maxReconsumeTimes = 3)
public class Billing implements RocketMQListener<String> {
    final Set<String> billed = ConcurrentHashMap.newKeySet();

    @Override
    public void onMessage(String order) {
        if (!order.startsWith("order")) {
            throw new IllegalArgumentException("this is not an order: " + order);
        }
        billed.add(order);
    }
}
