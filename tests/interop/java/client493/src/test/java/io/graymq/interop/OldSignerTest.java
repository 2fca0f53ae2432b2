package io.graymq.interop;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.graymq.kit.GrayFlagHook;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.AclUtils;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.common.protocol.RequestCode;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.junit.jupiter.api.Test;

class OldSignerTest {
    private final RPCHook signer = new AclClientRPCHook(new SessionCredentials("user", "secret"));

    @Test
    void aFlagInHeadersIsRefusedWithTheVersionThatItNeeds() {
        assertThatIllegalArgumentException().isThrownBy(() -> new GrayFlagHook("gray").andThen(signer))
            .withMessageContainingAll("4.9.4", "heartbeatOnly");
    }

    @Test
    void aFlagInHeartbeatsIsSigned() {
        RemotingCommand request = RemotingCommand.createRequestCommand(RequestCode.HEART_BEAT, null);
        request.setBody("{}".getBytes(UTF_8));

        GrayFlagHook.heartbeatOnly("gray").andThen(signer).doBeforeRequest("127.0.0.1:10911", request);

        String expected = AclUtils.calSignature("user{\"grayFlag\":\"gray\"}".getBytes(UTF_8), "secret");
        assertThat(request.getExtFields()).containsOnlyKeys("AccessKey", "Signature").containsValue(expected);
    }
}
