package io.graymq.kit;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.security.GeneralSecurityException;
import java.util.Base64;
import java.util.concurrent.atomic.AtomicReference;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class GrayFlagHookTest {
    private static final int HEARTBEAT = 34;
    private static final int SEND = 310;
    private static final String BODY = "{\"clientID\":\"h@订单\"}";
    private static final String FLAGGED_BODY = "{\"grayFlag\":\"blue\",\"clientID\":\"h@订单\"}";

    private final GrayFlagHook hook = new GrayFlagHook("blue");

    @Test
    void aHeartbeatCarriesTheFlagInItsBodyAndHeader() {
        RemotingCommand request = through(hook, HEARTBEAT, BODY);
        assertEquals(FLAGGED_BODY, body(request));
        assertEquals("blue", request.getExtFields().get("grayFlag"));
    }

    @Test
    void otherRequestsCarryItInTheHeaderAndKeepTheirBody() {
        RemotingCommand request = through(hook, SEND, BODY);
        assertEquals(BODY, body(request));
        assertEquals("blue", request.getExtFields().get("grayFlag"));
    }

    @Test
    void heartbeatOnlyLeavesHeadersAlone() {
        RemotingCommand request = through(GrayFlagHook.heartbeatOnly("blue"), HEARTBEAT, BODY);
        assertEquals(FLAGGED_BODY, body(request));
        assertNull(request.getExtFields());
    }

    @Test
    void aRequestThatIsSentAgainIsFlaggedOnce() {
        assertEquals(FLAGGED_BODY, body(through(hook, HEARTBEAT, FLAGGED_BODY)));
    }

    @Test
    void oddHeartbeatBodiesStayValid() {
        assertEquals("{\"grayFlag\":\"blue\"}", body(through(hook, HEARTBEAT, "{}")));
        assertEquals("", body(through(hook, HEARTBEAT, "")));
    }

    @Test
    void aChainedSignatureCoversTheFlag() throws GeneralSecurityException {
        RPCHook signing = hook.andThen(new AclClientRPCHook(new SessionCredentials("user", "secret")));
        Mac mac = Mac.getInstance("HmacSHA1");
        mac.init(new SecretKeySpec("secret".getBytes(UTF_8), "HmacSHA1"));
        // Brokers check the header's values in the order of their names, and then the body.
        byte[] signature = mac.doFinal(("user" + "blue" + FLAGGED_BODY).getBytes(UTF_8));
        assertEquals(Base64.getEncoder().encodeToString(signature),
            through(signing, HEARTBEAT, BODY).getExtFields().get("Signature"));
    }

    @Test
    void aChainedHookSeesReplies() {
        AtomicReference<RemotingCommand> seen = new AtomicReference<>();
        RPCHook chained = hook.andThen(new RPCHook() {
            @Override
            public void doBeforeRequest(String address, RemotingCommand request) {
                seen.set(request);
            }

            @Override
            public void doAfterResponse(String address, RemotingCommand request, RemotingCommand response) {
                seen.set(response);
            }
        });
        RemotingCommand reply = RemotingCommand.createResponseCommand(0, "");
        chained.doAfterResponse("127.0.0.1:10911", through(chained, SEND, BODY), reply);
        assertSame(reply, seen.get());
    }

    @Test
    void spacesAroundALaneNameAreDropped() {
        assertEquals(FLAGGED_BODY, body(through(new GrayFlagHook(" blue\r\n"), HEARTBEAT, BODY)));
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "two words", "gray\",\"clientID\":\"other"})
    void aBadLaneNameIsRefused(String lane) {
        String reason = assertThrows(IllegalArgumentException.class, () -> new GrayFlagHook(lane)).getMessage();
        assertTrue(reason.startsWith("\"" + lane + "\" is no lane name"), reason);
    }

    private static RemotingCommand through(RPCHook sendersHook, int code, String body) {
        RemotingCommand request = RemotingCommand.createRequestCommand(code, null);
        request.setBody(body.getBytes(UTF_8));
        sendersHook.doBeforeRequest("127.0.0.1:10911", request);
        return request;
    }

    private static String body(RemotingCommand request) {
        return new String(request.getBody(), UTF_8);
    }
}
