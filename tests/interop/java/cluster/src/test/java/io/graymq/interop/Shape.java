package io.graymq.interop;

import com.alibaba.fastjson2.JSON;
import java.util.Collection;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Pattern;

/** The keys of a reply and the types of their values, as lines such as {@code body.queueDatas[].perm: number}. */
final class Shape {
    /** The maps whose keys are data, such as the names of topics. All their keys are written as {@code *}. */
    private static final Pattern KEYED_BY_DATA = Pattern.compile(".*(Table|Map|Addrs|\\.data|StatsList\\[])");
    private static final Pattern NUMBER = Pattern.compile("-?\\d{1,19}(\\.\\d+(E-?\\d+)?)?");

    private Shape() {
    }

    static Set<String> of(Wire.Reply reply) {
        Set<String> lines = new TreeSet<>();
        describe("header", reply.header(), lines);
        if (reply.body().startsWith("{")) {
            describe("body", JSON.parse(reply.body()), lines);
        } else if (!reply.body().isEmpty()) {
            lines.add("body: bytes");
        }
        return lines;
    }

    private static void describe(String path, Object value, Set<String> lines) {
        if (value instanceof Map<?, ?> map) {
            lines.add(path + ": object");
            boolean keyedByData = KEYED_BY_DATA.matcher(path).matches();
            map.forEach((key, member) -> describe(path + "." + (keyedByData ? "*" : key), member, lines));
        } else if (value instanceof Collection<?> items) {
            lines.add(path + ": array");
            items.forEach(item -> describe(path + "[]", item, lines));
        } else if (value instanceof String text) {
            lines.add(path + (NUMBER.matcher(text).matches() ? ": number as text" : ": text"));
        } else if (value != null) {
            lines.add(path + (value instanceof Boolean ? ": boolean" : ": number"));
        }
    }
}
