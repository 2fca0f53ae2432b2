package io.graymq.kit;

import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.Predicate;
import org.apache.rocketmq.client.consumer.AllocateMessageQueueStrategy;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.common.message.MessageQueue;

/**
 * Shares a topic's gray queues among a group's canaries, and its normal queues among the other members.
 *
 * <pre>{@code
 * consumer.setAllocateMessageQueueStrategy(new AllocateMessageQueueGray(2));
 * if (isCanary) {
 *     consumer.setUnitName("gray");
 * }
 * }</pre>
 *
 * <p>Every queue always has exactly one reader among the members that the broker lists:
 *
 * <ul>
 * <li>With no canary listed, the result is that of the client's default strategy. So normal members drain the gray
 * queues after a rollback, and a group can adopt this strategy one instance at a time.
 * <li>With only canaries listed, they take the normal queues as well. graymq lists each lane by itself and serves it
 * only its own messages, so this is how a canary reads its retries, and how a promoted one reads everything.
 * <li>A retry topic has no gray queues.
 * </ul>
 */
public final class AllocateMessageQueueGray implements AllocateMessageQueueStrategy {
    private final AllocateMessageQueueStrategy evenly = new AllocateMessageQueueAveragely();
    private final int grayQueueSize;
    private final Predicate<String> isCanary;

    /**
     * Creates a strategy for which a canary is a client with the unit name {@code gray}. Its client id then has
     * the form {@code address@instance@gray}.
     *
     * @param grayQueueSize the number of gray queues that each subscribed topic has on each broker
     * @throws IllegalArgumentException if {@code grayQueueSize} is negative
     */
    public AllocateMessageQueueGray(int grayQueueSize) {
        // Lite pull consumers append a further part, "@STREAM".
        this(grayQueueSize, clientId -> clientId.endsWith("@gray") || clientId.contains("@gray@"));
    }

    /**
     * Creates a strategy with its own test for canaries.
     *
     * @param grayQueueSize the number of gray queues that each subscribed topic has on each broker
     * @param isCanary whether a client id is a canary's; every member of the group must use the same test
     * @throws IllegalArgumentException if {@code grayQueueSize} is negative
     */
    public AllocateMessageQueueGray(int grayQueueSize, Predicate<String> isCanary) {
        this.grayQueueSize = GrayQueues.checkSize(grayQueueSize);
        this.isCanary = Objects.requireNonNull(isCanary, "isCanary");
    }

    @Override
    public List<MessageQueue> allocate(String group, String clientId, List<MessageQueue> queues, List<String> members) {
        List<String> canaries = new ArrayList<>();
        List<String> others = new ArrayList<>();
        for (String member : members) {
            (isCanary.test(member) ? canaries : others).add(member);
        }
        if (canaries.isEmpty()) {
            return share(group, clientId, queues, members);
        }
        boolean retries = queues.stream().anyMatch(q -> q.getTopic().startsWith(MixAll.RETRY_GROUP_TOPIC_PREFIX));
        GrayQueues divided = new GrayQueues(queues, retries ? 0 : grayQueueSize);
        List<MessageQueue> taken = share(group, clientId, divided.gray(), canaries);
        taken.addAll(share(group, clientId, divided.normal(), others.isEmpty() ? canaries : others));
        return taken;
    }

    @Override
    public String getName() {
        return "GRAY";
    }

    private List<MessageQueue> share(String group, String clientId, List<MessageQueue> queues, List<String> readers) {
        List<MessageQueue> taken = new ArrayList<>();
        if (!queues.isEmpty() && readers.contains(clientId)) {
            taken.addAll(evenly.allocate(group, clientId, queues, readers));
        }
        return taken;
    }
}
