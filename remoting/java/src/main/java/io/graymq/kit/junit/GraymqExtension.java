package io.graymq.kit.junit;

import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/**
 * Runs the {@code graymq} binary for JUnit 5 tests, in memory and on free ports, with a normal and a gray lane.
 *
 * <p>With {@code RegisterExtension} on a static field, a class's tests share one server; on an instance field, each
 * has its own. When a test fails, the server's log is printed. A control that the server refuses, or a wait that runs
 * out of time, throws an {@link IllegalStateException} that names the cause.
 */
public final class GraymqExtension
    implements BeforeAllCallback, BeforeEachCallback, AfterEachCallback, AfterAllCallback {
    private static final String NORMAL = "normal";

    private final String binary;
    private final List<String> flags;
    private final Duration timeout;
    private ServerProcess server;
    /** The class or test at whose end the server stops. */
    private String owner;

    private GraymqExtension(Builder builder) {
        binary = builder.binary;
        flags = new ArrayList<>(builder.flags);
        timeout = builder.timeout;
    }

    /**
     * Starts to describe a server.
     *
     * @return a builder
     */
    public static Builder builder() {
        return new Builder();
    }

    /**
     * The name server for clients of the normal lane.
     *
     * @return {@code HOST:PORT}
     */
    public String namesrvAddr() {
        return namesrvAddr(NORMAL);
    }

    /**
     * The name server for clients of a lane.
     *
     * @param lane {@code normal}, {@code gray} or a declared one
     * @return {@code HOST:PORT}
     */
    public String namesrvAddr(String lane) {
        return server().address(lane, "namesrv");
    }

    /**
     * The endpoints for gRPC SDKs of the normal lane.
     *
     * @return {@code HOST:PORT}
     */
    public String grpcEndpoints() {
        return grpcEndpoints(NORMAL);
    }

    /**
     * The endpoints for gRPC SDKs of a lane.
     *
     * @param lane {@code normal}, {@code gray} or a declared one
     * @return {@code HOST:PORT}
     */
    public String grpcEndpoints(String lane) {
        String address = server().address(lane, "grpc");
        if (address == null) {
            throw new IllegalStateException(binary + " was built without gRPC");
        }
        return address;
    }

    /**
     * The properties that point RocketMQ's Spring Boot starter for the gRPC SDK at a lane. They leave out
     * {@code rocketmq.simple-consumer.endpoints}, with which an application that has no simple consumer does not start.
     *
     * @param lane {@code normal}, {@code gray} or a declared one
     * @return values by property name
     */
    public Map<String, Object> springGrpcProperties(String lane) {
        Map<String, Object> properties = new LinkedHashMap<>();
        properties.put("rocketmq.producer.endpoints", grpcEndpoints(lane));
        properties.put("rocketmq.push-consumer.endpoints", grpcEndpoints(lane));
        return properties;
    }

    /**
     * The properties that point RocketMQ's Spring Boot starter and Spring Cloud Stream binder at a lane.
     *
     * @param lane {@code normal}, {@code gray} or a declared one
     * @return values by property name
     */
    public Map<String, Object> springProperties(String lane) {
        Map<String, Object> properties = new LinkedHashMap<>();
        properties.put("rocketmq.name-server", namesrvAddr(lane));
        properties.put("spring.cloud.stream.rocketmq.binder.name-server", namesrvAddr(lane));
        return properties;
    }

    /**
     * The address of the HTTP API, which has every control that is missing here.
     *
     * @return {@code http://HOST:PORT}
     */
    public String httpUrl() {
        return server().httpUrl();
    }

    /**
     * Stores a message as a producer of the normal lane would.
     *
     * @param message its topic, body and properties
     * @return its id
     */
    public String send(Message message) {
        return send(NORMAL, message);
    }

    /**
     * Stores a message as a producer of a lane would, which marks it.
     *
     * @param lane any lane
     * @param message its topic, body and properties
     * @return its id
     */
    public String send(String lane, Message message) {
        byte[] body = message.getBody() == null ? new byte[0] : message.getBody();
        Map<String, Object> json = Api.object(
            "body_base64", Base64.getEncoder().encodeToString(body), "lane", lane,
            "properties", message.getProperties());
        return (String) api().call("POST", "/topics/" + Api.segment(message.getTopic()) + "/messages", json).get("id");
    }

    /**
     * Reads a topic without consuming it. A message's property {@code GRAY_LANE} is its mark.
     *
     * @param topic an existing topic
     * @return all of its messages, oldest first
     */
    public List<MessageExt> peek(String topic) {
        return StoredMessages.read(api(), topic);
    }

    /**
     * Waits until a group has exactly so many members in all of its lanes together.
     *
     * @param group a consumer group, which need not exist yet
     * @param members how many
     */
    public void awaitMembers(String group, int members) {
        awaitMembers(group, null, members);
    }

    /**
     * Waits until one lane of a group has exactly so many members.
     *
     * @param group a consumer group, which need not exist yet
     * @param lane the lane
     * @param members how many
     */
    public void awaitMembers(String group, String lane, int members) {
        await(group, lane, Api.object("members", members));
    }

    /**
     * Waits until a group has subscribed, and has committed every message that it is owed.
     *
     * @param group a consumer group, which need not exist yet
     */
    public void awaitDrained(String group) {
        awaitDrained(group, null);
    }

    /**
     * Waits until one lane of a group has subscribed, and has committed every message that it is owed.
     *
     * @param group a consumer group, which need not exist yet
     * @param lane the lane
     */
    public void awaitDrained(String group, String lane) {
        await(group, lane, "drained");
    }

    /**
     * Makes requests fail.
     *
     * @param fault which, and how
     */
    public void addFault(Fault fault) {
        api().call("POST", "/faults", fault.toJson());
    }

    /** Removes every fault. */
    public void clearFaults() {
        api().call("DELETE", "/faults", null);
    }

    /**
     * Brings pending delays, retries, check-backs, invisibility and grace periods closer.
     *
     * @param by how much
     */
    public void advanceClock(Duration by) {
        api().call("POST", "/clock/advance", Api.object("millis", by.toMillis()));
    }

    /** Drops all messages, timers, claims, flags, rules and faults. Connected clients get every later message. */
    public void reset() {
        api().call("POST", "/reset", Api.object());
    }

    @Override
    public void beforeAll(ExtensionContext context) {
        enter(context);
    }

    @Override
    public void beforeEach(ExtensionContext context) {
        enter(context);
    }

    @Override
    public synchronized void afterEach(ExtensionContext context) {
        if (server != null && context.getExecutionException().isPresent()) {
            System.err.println("graymq printed:\n" + server.log());
        }
        leave(context);
    }

    @Override
    public void afterAll(ExtensionContext context) {
        leave(context);
    }

    private synchronized void enter(ExtensionContext context) {
        if (owner == null) {
            owner = context.getUniqueId();
        }
        server();
    }

    private synchronized void leave(ExtensionContext context) {
        if (context.getUniqueId().equals(owner)) {
            owner = null;
            if (server != null) {
                server.stop();
                server = null;
            }
        }
    }

    /** Starts it on first use, since Spring may ask for the address before JUnit's first callback. */
    private synchronized ServerProcess server() {
        if (server == null) {
            server = ServerProcess.start(binary, flags);
        }
        return server;
    }

    private Api api() {
        return new Api(httpUrl(), timeout);
    }

    private void await(String group, String lane, Object until) {
        long seconds = timeout.plusMillis(999).getSeconds();
        api().call("POST", "/groups/" + Api.segment(group) + "/wait",
            Api.object("until", until, "lane", lane, "timeout_seconds", seconds));
    }

    /** What a server starts with. The server itself reports mistakes, when it starts. */
    public static final class Builder {
        private final List<String> flags = new ArrayList<>();
        private String binary = System.getenv().getOrDefault("GRAYMQ_BIN", "graymq");
        private Duration timeout = Duration.ofSeconds(60);

        private Builder() {
        }

        /**
         * Declares a topic, so that consumers find its route before the first send.
         *
         * @param name the topic
         * @param queues how many queues it has
         * @return this
         */
        public Builder topic(String name, int queues) {
            return flag("--topic=" + name + ":" + queues);
        }

        /**
         * Declares a consumer group, which spares its clients a 30 s wait for their first retry.
         *
         * @param name the group
         * @return this
         */
        public Builder group(String name) {
            return flag("--group=" + name);
        }

        /**
         * Declares a consumer group whose gRPC consumers get each message group in order.
         *
         * @param name the group
         * @return this
         */
        public Builder fifoGroup(String name) {
            return flag("--fifo-group=" + name);
        }

        /**
         * Gives a lane beside {@code gray} ports of its own.
         *
         * @param name the lane
         * @return this
         */
        public Builder lane(String name) {
            return flag("--lane=" + name + "=0:0");
        }

        /**
         * Sets one key of {@code broker.conf}.
         *
         * @param key the key
         * @param value its value
         * @return this
         */
        public Builder set(String key, String value) {
            return flag("--set=" + key + "=" + value);
        }

        /**
         * Names the binary. Without this it is {@code GRAYMQ_BIN}, or else {@code graymq} on the {@code PATH}.
         *
         * @param path the binary
         * @return this
         */
        public Builder binary(Path path) {
            binary = path.toAbsolutePath().toString();
            return this;
        }

        /**
         * Sets how long a wait may take, which is otherwise 60 s.
         *
         * @param longest rounded up to seconds
         * @return this
         */
        public Builder timeout(Duration longest) {
            timeout = longest;
            return this;
        }

        /**
         * Makes the extension, which starts no server yet.
         *
         * @return the extension
         */
        public GraymqExtension build() {
            return new GraymqExtension(this);
        }

        private Builder flag(String flag) {
            flags.add(flag);
            return this;
        }
    }
}
