package io.graymq.interop;

import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.exception.RemotingException;

/** An ordinary service, which sends an invoice for each order. It copies no property. */
public final class Invoicing {
    /** A test machine can take longer to load the client's classes than its usual 3 s. */
    private static final int TIMEOUT_MILLIS = 30_000;

    private Invoicing() {
    }

    public static void main(String[] args) throws MQClientException {
        DefaultMQProducer producer = new DefaultMQProducer("Invoicing");
        producer.setMqClientApiTimeout(TIMEOUT_MILLIS);
        producer.setSendMsgTimeout(TIMEOUT_MILLIS);
        producer.start();

        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer("Invoicing");
        consumer.setMqClientApiTimeout(TIMEOUT_MILLIS);
        consumer.subscribe("Orders", "*");
        MessageListenerConcurrently listener = (orders, context) -> {
            try {
                producer.send(new Message("Invoices", orders.get(0).getBody()));
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            } catch (MQClientException | RemotingException | MQBrokerException | InterruptedException e) {
                throw new IllegalStateException(e);
            }
        };
        consumer.registerMessageListener(listener);
        consumer.start();
    }
}
