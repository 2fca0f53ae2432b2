package io.graymq.kit.junit;

import java.time.Duration;
import java.util.Locale;
import java.util.Map;

/**
 * Requests that are to fail, for {@link GraymqExtension#addFault}. A fault strikes every topic until it is cleared,
 * unless it is narrowed: {@code Fault.code(Requests.SEND, 14).topic("Orders").times(2)}. Instances are immutable.
 */
public final class Fault {
    /** The kinds of requests that can fail. */
    public enum Requests {
        /** A producer's sends. */
        SEND,
        /** A consumer's pulls and POP requests. */
        PULL,
        /** Questions to the name server about a topic's route. */
        ROUTE
    }

    private final Requests requests;
    private final Object effect;
    private final String topic;
    private final Integer times;

    private Fault(Requests requests, Object effect, String topic, Integer times) {
        this.requests = requests;
        this.effect = effect;
        this.topic = topic;
        this.times = times;
    }

    /**
     * Refuses requests.
     *
     * @param requests which requests
     * @param code one of RocketMQ's response codes, from 1 to 32767
     * @return the fault
     */
    public static Fault code(Requests requests, int code) {
        return new Fault(requests, Api.object("code", code), null, null);
    }

    /**
     * Carries requests out late.
     *
     * @param requests which requests
     * @param delay at most 10 minutes
     * @return the fault
     */
    public static Fault delay(Requests requests, Duration delay) {
        return new Fault(requests, Api.object("delay_millis", delay.toMillis()), null, null);
    }

    /**
     * Closes the connections of requests without an answer.
     *
     * @param requests which requests
     * @return the fault
     */
    public static Fault disconnect(Requests requests) {
        return new Fault(requests, "disconnect", null, null);
    }

    /**
     * Narrows the fault to one topic.
     *
     * @param name the topic
     * @return the narrower fault
     */
    public Fault topic(String name) {
        return new Fault(requests, effect, name, times);
    }

    /**
     * Narrows the fault to the next few requests. Clients retry, and each attempt counts.
     *
     * @param count at least 1
     * @return the narrower fault
     */
    public Fault times(int count) {
        return new Fault(requests, effect, topic, count);
    }

    Map<String, Object> toJson() {
        String kind = requests.name().toLowerCase(Locale.ROOT);
        return Api.object("requests", kind, "effect", effect, "topic", topic, "times", times);
    }
}
