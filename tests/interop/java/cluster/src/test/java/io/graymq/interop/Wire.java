package io.graymq.interop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.alibaba.fastjson2.JSON;
import com.alibaba.fastjson2.JSONObject;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;

/** A connection to a loopback port that shows replies as they were written, with nothing filled in. */
final class Wire implements AutoCloseable {
    private static final int VERSION = 513;
    private static final int REPLY_FLAG = 1;

    private final Socket socket;
    private final DataInputStream input;

    record Reply(JSONObject header, String body) {
        int code() {
            return header.getIntValue("code");
        }

        String field(String name) {
            assertThat(header).containsKey("extFields");
            return header.getJSONObject("extFields").getString(name);
        }
    }

    Wire(int port) throws IOException {
        socket = new Socket(InetAddress.getLoopbackAddress(), port);
        socket.setSoTimeout(30_000);
        input = new DataInputStream(socket.getInputStream());
    }

    /** {@code fields} are written as {@code name=value&name=value}. Requests from the server are passed over. */
    Reply call(int code, String fields, String body) throws IOException {
        Map<String, String> values = new HashMap<>();
        for (String field : fields.split("&")) {
            if (!field.isEmpty()) {
                String[] nameAndValue = field.split("=", 2);
                values.put(nameAndValue[0], nameAndValue[1]);
            }
        }
        byte[] header = JSON.toJSONBytes(
            Map.of("code", code, "language", "JAVA", "version", VERSION, "opaque", 1, "flag", 0, "extFields", values));
        byte[] content = body.getBytes(UTF_8);
        int length = Integer.BYTES + header.length + content.length;
        socket.getOutputStream().write(ByteBuffer.allocate(Integer.BYTES + length)
            .putInt(length).putInt(header.length).put(header).put(content).array());
        while (true) {
            Reply frame = read();
            if ((frame.header().getIntValue("flag") & REPLY_FLAG) != 0) {
                return frame;
            }
        }
    }

    @Override
    public void close() throws IOException {
        socket.close();
    }

    private Reply read() throws IOException {
        int length = input.readInt();
        int headerLength = input.readInt();
        JSONObject header = JSON.parseObject(input.readNBytes(headerLength));
        return new Reply(header, new String(input.readNBytes(length - Integer.BYTES - headerLength), UTF_8));
    }
}
