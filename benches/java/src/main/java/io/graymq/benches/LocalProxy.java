package io.graymq.benches;

import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import org.apache.rocketmq.common.utils.StartAndShutdown;
import org.apache.rocketmq.proxy.ProxyStartup;
import org.apache.rocketmq.proxy.config.ConfigurationManager;
import org.apache.rocketmq.proxy.grpc.GrpcServerBuilder;
import org.apache.rocketmq.proxy.grpc.v2.GrpcMessagingApplication;
import org.apache.rocketmq.proxy.service.cert.TlsCertificateManager;

/**
 * Apache's broker with its proxy in one process, as {@code mqbroker --enable-proxy} runs them. No setting binds the
 * proxy to loopback, so this starts its parts itself, and leaves out its remoting port.
 */
public final class LocalProxy extends ProxyStartup {
    private LocalProxy() {
    }

    public static void main(String[] arguments) {
        try {
            start(arguments);
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private static void start(String[] arguments) throws Exception {
        initConfiguration(parseCommandLineArgument(arguments));
        var service = GrpcMessagingApplication.create(createMessagingProcessor());
        var server = new OnLoopback(ConfigurationManager.getProxyConfig().getGrpcServerPort())
            .addService(service).configInterceptor().build();
        // This list has the broker and the processor.
        ((StartAndShutdown) read(ProxyStartup.class, "PROXY_START_AND_SHUTDOWN", null)).start();
        service.start();
        server.start();
        System.out.println("The proxy boot success.");
    }

    private static Object read(Class<?> type, String name, Object owner) throws ReflectiveOperationException {
        Field field = type.getDeclaredField(name);
        field.setAccessible(true);
        return field.get(owner);
    }

    private static final class OnLoopback extends GrpcServerBuilder {
        OnLoopback(int port) throws ReflectiveOperationException {
            super(createServerExecutor(), port, new TlsCertificateManager());
            ((List<?>) read(serverBuilder.getClass(), "listenAddresses", serverBuilder)).clear();
            serverBuilder.addListenAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), port));
        }
    }
}
