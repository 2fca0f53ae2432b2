package io.graymq.kit;

import static io.graymq.kit.Routes.names;
import static io.graymq.kit.Routes.queues;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class GrayQueueSelectorTest {
    private static final String GRAY = "a0 a3 b0 b3";
    private static final String NORMAL = "a1 a2 b1 b2";

    private final List<MessageQueue> route = queues("Orders", 4, 4);
    private final GrayQueueSelector selector = new GrayQueueSelector(2, false);

    @ParameterizedTest
    @CsvSource({
        "false,          , " + NORMAL,
        "true,           , " + GRAY,
        "false, true     , " + GRAY,
        "false, blue     , " + GRAY,
        "true,  false    , " + NORMAL,
        "true,  ' Normal', " + NORMAL,
    })
    void theMessagesFlagDecidesAndThenTheSender(boolean graySender, String flag, String expected) {
        GrayQueueSelector ofSender = new GrayQueueSelector(2, graySender);
        Set<MessageQueue> used = new HashSet<>();
        for (int key = 0; key < 20; key++) {
            used.add(ofSender.select(route, message(flag), key));
        }
        assertEquals(expected, names(used));
    }

    /** The last key's hash is the lowest integer, which has no absolute value. */
    @ParameterizedTest
    @CsvSource({"0, a1, a0", "1, a2, a3", "2, b1, b0", "order-7, a1, a0", "polygenelubricants, a1, a0"})
    void aKeyHasAFixedQueueWhateverTheOrderOfTheRoute(String key, String normal, String gray) {
        Collections.reverse(route);
        assertEquals(normal, names(Collections.singleton(selector.select(route, message(null), key))));
        assertEquals(gray, names(Collections.singleton(selector.select(route, message("true"), key))));
    }

    @Test
    void aKeyCountsByItsText() {
        for (TimeUnit key : TimeUnit.values()) {
            assertEquals(selector.select(route, message(null), key.name()), selector.select(route, message(null), key));
        }
    }

    @Test
    void theMessagesKeysStandInForTheArgument() {
        Message keyed = message(null);
        keyed.setKeys("order-7");
        for (int i = 0; i < 4; i++) {
            assertEquals(selector.select(route, message(null), "order-7"), selector.select(route, keyed, null));
        }
    }

    @Test
    void messagesWithoutAKeyTakeTheirQueuesInTurn() {
        List<MessageQueue> gray = new ArrayList<>();
        List<MessageQueue> normal = new ArrayList<>();
        for (int i = 0; i < 4; i++) {
            gray.add(selector.select(route, message("true"), null));
            normal.add(selector.select(route, message(null), null));
        }
        assertEquals(GRAY, names(gray));
        assertEquals(NORMAL, names(normal));
    }

    @Test
    void aTopicWithOneQueueTakesGrayMessagesThere() {
        List<MessageQueue> single = queues("Orders", 1);
        assertEquals(single.get(0), selector.select(single, message("true"), "key"));
    }

    @Test
    void badInputIsRefusedWithItsCause() {
        assertEquals("grayQueueSize is -1, but must be 0 or more",
            assertThrows(IllegalArgumentException.class, () -> new GrayQueueSelector(-1, false)).getMessage());
        assertEquals("topic Orders has no queue to send to", assertThrows(IllegalArgumentException.class,
            () -> selector.select(queues("Orders"), message(null), null)).getMessage());
    }

    private static Message message(String flag) {
        Message message = new Message("Orders", new byte[1]);
        if (flag != null) {
            message.putUserProperty("grayFlag", flag);
        }
        return message;
    }
}
