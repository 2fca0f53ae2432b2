package io.graymq.kit;

import static io.graymq.kit.Routes.names;
import static io.graymq.kit.Routes.queues;
import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class GrayQueuesTest {
    @ParameterizedTest
    @CsvSource({
        "0, '',          a0 a1 a2 a3 a4",
        "1, a4,          a0 a1 a2 a3",
        "2, a0 a4,       a1 a2 a3",
        "3, a0 a3 a4,    a1 a2",
        "4, a0 a1 a3 a4, a2",
        "9, a0 a1 a3 a4, a2",
    })
    void grayQueuesGrowInwardsFromTheLastAndTheFirst(int size, String gray, String normal) {
        GrayQueues divided = new GrayQueues(queues("Orders", 5), size);
        assertEquals(gray, names(divided.gray()));
        assertEquals(normal, names(divided.normal()));
    }

    @Test
    void eachBrokerHasItsOwnGrayQueuesAndKeepsANormalOne() {
        GrayQueues divided = new GrayQueues(queues("Orders", 4, 2, 1), 2);
        assertEquals("a0 a3 b1", names(divided.gray()));
        assertEquals("a1 a2 b0 c0", names(divided.normal()));
    }
}
