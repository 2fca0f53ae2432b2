package io.graymq.kit.junit;

import com.grack.nanojson.JsonObject;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A message that the broker has stored. */
public final class StoredMessage {
    final JsonObject json;

    StoredMessage(JsonObject json) {
        this.json = json;
    }

    /**
     * The id that its consumers see.
     *
     * @return the id
     */
    public String id() {
        return json.getString("id");
    }

    /**
     * Its tag.
     *
     * @return the tag, or null
     */
    public String tag() {
        return json.getString("tag");
    }

    /**
     * Its keys.
     *
     * @return the keys, which may be none
     */
    public List<String> keys() {
        List<String> keys = new ArrayList<>();
        json.getArray("keys").forEach(key -> keys.add((String) key));
        return keys;
    }

    /**
     * All of its properties. {@code GRAY_LANE} is its mark.
     *
     * @return values by name
     */
    public Map<String, String> properties() {
        Map<String, String> properties = new LinkedHashMap<>();
        json.getObject("properties").forEach((name, value) -> properties.put(name, (String) value));
        return properties;
    }

    /**
     * How often it has been retried.
     *
     * @return 0 for a first attempt
     */
    public int reconsumeTimes() {
        return json.getInt("reconsume_times");
    }

    /**
     * Its body, expanded if its producer compressed it with zlib.
     *
     * @return the bytes
     */
    public byte[] body() {
        String text = json.getString("body");
        return text != null
            ? text.getBytes(StandardCharsets.UTF_8) : Base64.getDecoder().decode(json.getString("body_base64"));
    }

    /**
     * Its body as text.
     *
     * @return the body, read as UTF-8
     */
    public String text() {
        return new String(body(), StandardCharsets.UTF_8);
    }

    @Override
    public String toString() {
        return json.toString();
    }
}
