package io.graymq.kit;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.rocketmq.common.message.MessageQueue;

/**
 * A topic's queues, divided into gray and normal ones exactly as the broker divides them.
 *
 * <p>Each broker's queues are divided by themselves: the last turns gray first, then the first, and so on inwards,
 * and one always stays normal. Both lists are sorted, so every client computes the same ones from the same route.
 */
final class GrayQueues {
    private final List<MessageQueue> gray = new ArrayList<>();
    private final List<MessageQueue> normal = new ArrayList<>();

    GrayQueues(Collection<MessageQueue> queues, int grayQueueSize) {
        Map<String, List<MessageQueue>> byBroker = new TreeMap<>();
        for (MessageQueue queue : new TreeSet<>(queues)) {
            byBroker.computeIfAbsent(queue.getBrokerName(), name -> new ArrayList<>()).add(queue);
        }
        for (List<MessageQueue> ofBroker : byBroker.values()) {
            int size = Math.min(grayQueueSize, ofBroker.size() - 1);
            int firstNormal = size / 2;
            int pastNormal = ofBroker.size() - (size - firstNormal);
            gray.addAll(ofBroker.subList(0, firstNormal));
            normal.addAll(ofBroker.subList(firstNormal, pastNormal));
            gray.addAll(ofBroker.subList(pastNormal, ofBroker.size()));
        }
    }

    static int checkSize(int grayQueueSize) {
        if (grayQueueSize < 0) {
            throw new IllegalArgumentException("grayQueueSize is " + grayQueueSize + ", but must be 0 or more");
        }
        return grayQueueSize;
    }

    List<MessageQueue> gray() {
        return gray;
    }

    List<MessageQueue> normal() {
        return normal;
    }
}
