package io.graymq.kit;

import static io.graymq.kit.Routes.names;
import static io.graymq.kit.Routes.queues;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.consumer.AllocateMessageQueueStrategy;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.common.message.MessageQueue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class AllocateMessageQueueGrayTest {
    private final AllocateMessageQueueGray strategy = new AllocateMessageQueueGray(2);

    @Test
    void aMixedListGivesTheGrayQueuesToTheCanaries() {
        assertEquals("a1 a2 | a0 a3 | b1 b2 | b0 b3",
            shares(strategy, queues("Orders", 4, 4), "h@1", "h@2@gray", "h@3", "h@4@gray"));
    }

    @Test
    void withNoCanaryListedTheDefaultStrategyApplies() {
        List<MessageQueue> route = queues("Orders", 8, 3);
        assertEquals(shares(new AllocateMessageQueueAveragely(), route, "h@1", "h@2", "h@3"),
            shares(strategy, route, "h@1", "h@2", "h@3"));
    }

    @Test
    void canariesListedAloneShareTheGrayQueuesAndTheRest() {
        assertEquals("a0 a1 a2 | a3 a4 a7 | a5 a6",
            shares(strategy, queues("Orders", 8), "h@1@gray", "h@2@gray", "h@3@gray"));
    }

    @Test
    void retriesGoToANormalMemberUnlessOnlyCanariesAreListed() {
        assertEquals(" | a0", shares(strategy, queues("%RETRY%billing", 1), "h@1@gray", "h@2"));
        assertEquals(" | a0 a1 a2", shares(strategy, queues("%RETRY%billing", 3), "h@1@gray", "h@2"));
        assertEquals("a0 | ", shares(strategy, queues("%RETRY%billing", 1), "h@1@gray", "h@2@gray"));
    }

    /** This is how graymq makes a client let go of its queues when it changes lanes. */
    @ParameterizedTest
    @CsvSource({"h@1, h@2", "h@1, h@2@gray", "h@1@gray, h@2", "h@1@gray, h@2@gray"})
    void aClientThatIsNotListedGetsNothing(String clientId, String listed) {
        assertEquals("", names(strategy.allocate("billing", clientId, queues("Orders", 4), Arrays.asList(listed))));
    }

    @ParameterizedTest
    @CsvSource({"h@1@gray, a0 a3 | a1 a2", "h@1@gray@STREAM, a0 a3 | a1 a2", "h@grayling, a0 a1 | a2 a3"})
    void aCanaryIsKnownByItsUnitName(String clientId, String expected) {
        assertEquals(expected, shares(strategy, queues("Orders", 4), clientId, "h@z"));
    }

    @Test
    void canariesCanBeKnownInAnotherWay() {
        AllocateMessageQueueGray byPrefix = new AllocateMessageQueueGray(1, id -> id.startsWith("canary"));
        assertEquals("a3 | a0 a1 a2", shares(byPrefix, queues("Orders", 4), "canary@1", "h@2@gray"));
    }

    @Test
    void everyQueueAlwaysHasExactlyOneReader() {
        for (int size = 0; size <= 5; size++) {
            for (int queueCount = 1; queueCount <= 6; queueCount++) {
                for (int memberCount = 1; memberCount <= 5; memberCount++) {
                    for (int canaryBits = 0; canaryBits < 1 << memberCount; canaryBits++) {
                        assertOneReaderEach(size, queues("Orders", queueCount, 3), members(memberCount, canaryBits));
                    }
                }
            }
        }
    }

    @Test
    void aNegativeSizeIsRefused() {
        assertThrows(IllegalArgumentException.class, () -> new AllocateMessageQueueGray(-1));
    }

    private static void assertOneReaderEach(int size, List<MessageQueue> route, List<String> members) {
        List<MessageQueue> taken = new ArrayList<>();
        for (String member : members) {
            taken.addAll(new AllocateMessageQueueGray(size).allocate("billing", member, route, members));
        }
        assertEquals(names(route), names(taken), "size " + size + ", members " + members);
    }

    private static List<String> members(int count, int canaryBits) {
        List<String> members = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            members.add("h@" + i + ((canaryBits >> i & 1) == 1 ? "@gray" : ""));
        }
        return members;
    }

    private static String shares(AllocateMessageQueueStrategy allocator, List<MessageQueue> route, String... members) {
        return Arrays.stream(members)
            .map(member -> names(allocator.allocate("billing", member, route, Arrays.asList(members))))
            .collect(Collectors.joining(" | "));
    }
}
