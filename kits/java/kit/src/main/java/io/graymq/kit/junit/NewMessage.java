package io.graymq.kit.junit;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A message for {@link GraymqServer#send(NewMessage)}. */
public final class NewMessage {
    final String topic;
    final Map<String, Object> json;
    private final List<String> keys = new ArrayList<>();
    private final Map<String, String> properties = new LinkedHashMap<>();

    private NewMessage(String topic, byte[] body) {
        this.topic = topic;
        json = Api.object(
            "body_base64", Base64.getEncoder().encodeToString(body), "keys", keys, "properties", properties);
    }

    /**
     * A message with a text as its body.
     *
     * @param topic its topic
     * @param body sent as UTF-8
     * @return the message
     */
    public static NewMessage of(String topic, String body) {
        return of(topic, body.getBytes(StandardCharsets.UTF_8));
    }

    /**
     * A message with any body.
     *
     * @param topic its topic
     * @param body its body
     * @return the message
     */
    public static NewMessage of(String topic, byte[] body) {
        return new NewMessage(topic, body);
    }

    /**
     * Sets the tag.
     *
     * @param tag the tag
     * @return this
     */
    public NewMessage tag(String tag) {
        json.put("tag", tag);
        return this;
    }

    /**
     * Adds a key.
     *
     * @param key the key
     * @return this
     */
    public NewMessage key(String key) {
        keys.add(key);
        return this;
    }

    /**
     * Sets a property.
     *
     * @param name its name
     * @param value its value
     * @return this
     */
    public NewMessage property(String name, String value) {
        properties.put(name, value);
        return this;
    }

    /**
     * Sends it as a producer of a lane would, which marks it.
     *
     * @param lane any lane
     * @return this
     */
    public NewMessage lane(String lane) {
        json.put("lane", lane);
        return this;
    }

    /**
     * Makes it a timed message.
     *
     * @param delay how much later it enters its topic
     * @return this
     */
    public NewMessage delay(Duration delay) {
        json.put("delay_millis", delay.toMillis());
        return this;
    }
}
