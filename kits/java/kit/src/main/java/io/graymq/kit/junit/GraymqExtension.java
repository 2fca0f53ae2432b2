package io.graymq.kit.junit;

import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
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
 * has its own. When a test fails, the server's log is printed. This class needs {@code rocketmq-client} on the class
 * path, for {@link #send(Message)} and {@link #peek(String)}.
 */
public final class GraymqExtension extends GraymqServer
    implements BeforeAllCallback, BeforeEachCallback, AfterEachCallback, AfterAllCallback {
    /** The class or test at whose end the server stops. */
    private String owner;

    private GraymqExtension(Builder builder) {
        super(builder.binary, builder.flags, builder.timeout);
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
        NewMessage converted = NewMessage.of(message.getTopic(), body).lane(lane);
        if (message.getProperties() != null) {
            message.getProperties().forEach(converted::property);
        }
        return send(converted);
    }

    /**
     * Reads a topic without consuming it. A message's property {@code GRAY_LANE} is its mark.
     *
     * @param topic an existing topic
     * @return all of its messages, oldest first
     */
    public List<MessageExt> peek(String topic) {
        return messages(topic).stream().map(stored -> convert(topic, stored)).collect(Collectors.toList());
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
        if (context.getExecutionException().isPresent()) {
            printLog();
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
            stop();
        }
    }

    private static MessageExt convert(String topic, StoredMessage stored) {
        MessageExt message = new MessageExt();
        message.setTopic(topic);
        message.setMsgId(stored.id());
        message.setQueueId(stored.json.getInt("queue"));
        message.setQueueOffset(stored.json.getLong("offset"));
        message.setStoreTimestamp(stored.json.getLong("store_time"));
        message.setReconsumeTimes(stored.reconsumeTimes());
        stored.properties().forEach((name, value) -> MessageAccessor.putProperty(message, name, value));
        message.setBody(stored.body());
        return message;
    }

    /** What a server starts with. The server itself reports mistakes, when it starts. */
    public static final class Builder {
        private final List<String> flags = new ArrayList<>();
        private Supplier<String> binary = Binary::find;
        private Duration timeout = DEFAULT_TIMEOUT;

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
         * Names the binary. Without this it is {@code GRAYMQ_BIN}, else the one in the jar {@code graymq-test}, else
         * {@code graymq} on the {@code PATH}.
         *
         * @param path the binary
         * @return this
         */
        public Builder binary(Path path) {
            binary = path.toAbsolutePath()::toString;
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
