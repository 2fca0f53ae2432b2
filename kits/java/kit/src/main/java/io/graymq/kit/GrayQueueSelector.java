package io.graymq.kit;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.producer.MessageQueueSelector;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/**
 * Sends gray messages to a topic's gray queues, and all others to its normal queues.
 *
 * <pre>{@code
 * MessageQueueSelector selector = new GrayQueueSelector(2, isCanary);
 * producer.send(message, selector, orderId);
 * }</pre>
 *
 * <p>A message's {@code grayFlag} property decides: {@code false} and {@code normal} mean normal, and any other value
 * gray. A message without it is gray if its sender is.
 *
 * <p>Among those queues, the text of the argument of {@code send} picks one, or else the message's keys do. The same
 * text gives the same queue in every process, for as long as the topic's queues stay the same. Messages with neither
 * take the queues in turn. On a topic with no gray queue, gray messages use the normal ones.
 */
public final class GrayQueueSelector implements MessageQueueSelector {
    private final int grayQueueSize;
    private final boolean graySender;
    // One turn each, or alternating gray and normal messages would skip every second queue.
    private final AtomicInteger grayTurn = new AtomicInteger();
    private final AtomicInteger normalTurn = new AtomicInteger();

    /**
     * Creates a selector.
     *
     * @param grayQueueSize the topic's number of gray queues on each broker
     * @param graySender whether messages without a {@code grayFlag} property are gray
     * @throws IllegalArgumentException if {@code grayQueueSize} is negative
     */
    public GrayQueueSelector(int grayQueueSize, boolean graySender) {
        this.grayQueueSize = GrayQueues.checkSize(grayQueueSize);
        this.graySender = graySender;
    }

    @Override
    public MessageQueue select(List<MessageQueue> queues, Message message, Object key) {
        if (queues.isEmpty()) {
            throw new IllegalArgumentException("topic " + message.getTopic() + " has no queue to send to");
        }
        GrayQueues divided = new GrayQueues(queues, grayQueueSize);
        boolean gray = isGray(message) && !divided.gray().isEmpty();
        List<MessageQueue> candidates = gray ? divided.gray() : divided.normal();
        // The hash of the text, since that of an enum, for one, differs from process to process.
        String text = key == null ? message.getKeys() : key.toString();
        int place = text == null ? (gray ? grayTurn : normalTurn).getAndIncrement() : text.hashCode();
        return candidates.get(Math.floorMod(place, candidates.size()));
    }

    private boolean isGray(Message message) {
        String flag = message.getProperty(GrayFlagHook.GRAY_FLAG);
        if (flag == null) {
            return graySender;
        }
        String lane = flag.trim();
        return !(lane.isEmpty() || "false".equalsIgnoreCase(lane) || "normal".equalsIgnoreCase(lane));
    }
}
