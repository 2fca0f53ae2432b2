package io.graymq.kit;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.rocketmq.common.message.MessageQueue;

/** Builds and prints lists of queues. Brokers are named a, b, c and so on, so "b3" is queue 3 of the second. */
final class Routes {
    private Routes() {
    }

    static List<MessageQueue> queues(String topic, int... countPerBroker) {
        List<MessageQueue> queues = new ArrayList<>();
        for (int broker = 0; broker < countPerBroker.length; broker++) {
            for (int id = 0; id < countPerBroker[broker]; id++) {
                queues.add(new MessageQueue(topic, String.valueOf((char) ('a' + broker)), id));
            }
        }
        return queues;
    }

    static String names(Collection<MessageQueue> queues) {
        return queues.stream().sorted().map(q -> q.getBrokerName() + q.getQueueId()).collect(Collectors.joining(" "));
    }
}
