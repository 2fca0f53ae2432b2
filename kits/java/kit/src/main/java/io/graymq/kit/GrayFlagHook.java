package io.graymq.kit;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Objects;
import java.util.regex.Pattern;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;

/**
 * Tells graymq which lane a producer or consumer is in, by adding {@code grayFlag} to its heartbeats and to the
 * header of each request. Apache's broker ignores both.
 *
 * <pre>{@code
 * RPCHook hook = new GrayFlagHook("gray").andThen(new AclClientRPCHook(credentials));
 * DefaultMQProducer producer = new DefaultMQProducer("checkout", hook);
 * }</pre>
 *
 * <p>Clients in one process that have the same client id share the hook of the first to start.
 */
public final class GrayFlagHook implements RPCHook {
    static final String GRAY_FLAG = "grayFlag";

    // RequestCode.HEART_BEAT, whose class is in different packages in 4.9 and 5.x.
    private static final int HEARTBEAT = 34;
    private static final Pattern LANE_NAME = Pattern.compile("[A-Za-z0-9_-]+");

    private final String lane;
    private final boolean inHeaders;

    /**
     * Creates a hook that names the lane in heartbeats and in every request's header.
     *
     * @param lane the lane's name, such as {@code gray} or {@code normal}; {@code true} and {@code false} stand for
     *     those two
     * @throws IllegalArgumentException unless the name consists of letters, digits, {@code _} and {@code -}
     */
    public GrayFlagHook(String lane) {
        this(lane, true);
    }

    private GrayFlagHook(String lane, boolean inHeaders) {
        this.lane = Objects.requireNonNull(lane, "lane").trim();
        this.inHeaders = inHeaders;
        if (!LANE_NAME.matcher(this.lane).matches()) {
            throw new IllegalArgumentException("\"" + lane + "\" is no lane name: use letters, digits, _ and -");
        }
    }

    /**
     * Creates a hook that leaves headers alone, as LUBAN does. Until the client's first heartbeat to a broker, and
     * always on the VIP channel, that broker then takes the client to be in the lane of the port that it uses.
     *
     * @param lane as for {@link #GrayFlagHook(String)}
     * @return the hook
     */
    public static GrayFlagHook heartbeatOnly(String lane) {
        return new GrayFlagHook(lane, false);
    }

    /**
     * Combines this hook with another, since a client takes only one. The other sees each request with the flag
     * in place, so a signature that it adds covers the flag.
     *
     * <p>Before RocketMQ 4.9.4, {@code AclClientRPCHook} does not sign a header field that a hook has added, so every
     * broker would refuse the signature. With those versions, use {@link #heartbeatOnly(String)}.
     *
     * @param next the hook to run after this one
     * @return a hook that runs both
     * @throws IllegalArgumentException if {@code next} is such an {@code AclClientRPCHook}, and this hook adds the
     *     flag to headers
     */
    public RPCHook andThen(RPCHook next) {
        Objects.requireNonNull(next, "next");
        if (inHeaders && isApachesSigner(next) && signsWithoutTheFlag(next)) {
            throw new IllegalArgumentException("this AclClientRPCHook does not sign the grayFlag header, so brokers "
                + "would refuse every request: use rocketmq-client and rocketmq-acl 4.9.4 or later, "
                + "or GrayFlagHook.heartbeatOnly");
        }
        return new RPCHook() {
            @Override
            public void doBeforeRequest(String address, RemotingCommand request) {
                GrayFlagHook.this.doBeforeRequest(address, request);
                next.doBeforeRequest(address, request);
            }

            @Override
            public void doAfterResponse(String address, RemotingCommand request, RemotingCommand response) {
                next.doAfterResponse(address, request, response);
            }
        };
    }

    @Override
    public void doBeforeRequest(String address, RemotingCommand request) {
        if (inHeaders) {
            request.addExtField(GRAY_FLAG, lane);
        }
        if (request.getCode() == HEARTBEAT) {
            request.setBody(flagged(request.getBody()));
        }
    }

    @Override
    public void doAfterResponse(String address, RemotingCommand request, RemotingCommand response) {
        // Replies carry no flag.
    }

    /** Compares names, because the class is in an optional library. */
    private static boolean isApachesSigner(RPCHook hook) {
        for (Class<?> type = hook.getClass(); type != null; type = type.getSuperclass()) {
            if (type.getSimpleName().equals("AclClientRPCHook")) {
                return true;
            }
        }
        return false;
    }

    private static boolean signsWithoutTheFlag(RPCHook signer) {
        String signature = signature(signer, "one");
        return signature != null && signature.equals(signature(signer, "other"));
    }

    /** The signature of a request that has only this flag. The request is never sent. */
    private static String signature(RPCHook signer, String flag) {
        RemotingCommand request = RemotingCommand.createRequestCommand(HEARTBEAT, null);
        request.addExtField(GRAY_FLAG, flag);
        signer.doBeforeRequest("", request);
        return request.getExtFields().get("Signature");
    }

    /**
     * Makes the flag the first member of a heartbeat's JSON object. The rest stays byte for byte, which needs
     * neither of the two JSON libraries that 4.9 and 5.x bring.
     */
    private byte[] flagged(byte[] body) {
        if (body == null || body.length < 2 || body[0] != '{') {
            return body;
        }
        String member = "{\"" + GRAY_FLAG + "\":\"" + lane + "\"";
        if (new String(body, StandardCharsets.UTF_8).startsWith(member)) {
            return body;
        }
        byte[] opening = (body[1] == '}' ? member : member + ",").getBytes(StandardCharsets.UTF_8);
        return ByteBuffer.allocate(opening.length + body.length - 1).put(opening).put(body, 1, body.length - 1).array();
    }
}
