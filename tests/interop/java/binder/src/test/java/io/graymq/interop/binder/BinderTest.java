package io.graymq.interop.binder;

import static io.graymq.interop.Waiting.await;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.alibaba.cloud.stream.binder.rocketmq.properties.RocketMQBinderConfigurationProperties;
import io.graymq.kit.junit.AutoConfigureGraymq;
import io.graymq.kit.junit.GraymqServer;
import io.graymq.kit.junit.NewMessage;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.context.annotation.Bean;

/** The binder makes a client for each binding. See {@code application.properties}. */
@SpringBootTest
@Execution(ExecutionMode.SAME_THREAD)
@AutoConfigureGraymq(topics = {"Orders", "Refunds", "Audit", "Shipments"}, groups = {"billing", "shipping"})
class BinderTest {
    private static final List<String> SHIPPED = new CopyOnWriteArrayList<>();

    @Autowired
    private GraymqServer graymq;

    @Test
    void aBindingWithItsOwnGroupGetsItsMessages() {
        graymq.awaitMembers("shipping", 1);
        graymq.send(NewMessage.of("Shipments", "one kettle"));
        await("the shipment").untilAsserted(() -> assertThat(SHIPPED).containsExactly("one kettle"));
    }

    @Test
    void theDoctorSeesThatThreeBindingsInOneGroupAreOneProcess() throws IOException {
        graymq.awaitMembers("billing", 3);

        assertThat(command("doctor", "billing"))
            .containsOnlyOnce("clients of one process (" + ProcessHandle.current().pid() + ")")
            .containsPattern("topic Audit by \"money\" \\([^ ]+\\), topic Orders by \"paid\" \\([^ ]+\\)")
            .contains("give each binding or listener a consumer group of its own")
            .doesNotContain("a lane");
        assertThat(command("status", "billing"))
            .containsPattern("Audit +money").containsPattern("Orders +paid").containsPattern("Refunds +approved");
    }

    @Test
    void graymqRunOverridesTheBindersNameServer() throws IOException {
        String java = System.getProperty("java.home") + "/bin/java";
        assertThat(output(List.of(System.getenv("GRAYMQ_BIN"), "run", "--", java,
            "-XX:TieredStopAtLevel=1", "-cp", System.getProperty("java.class.path"), PrintNameServer.class.getName())))
            .contains("the binder uses NAMESRV_ADDR: true");
    }

    private String command(String name, String group) throws IOException {
        return output(List.of(System.getenv("GRAYMQ_BIN"), name, group, "--server", graymq.httpUrl()));
    }

    private static String output(List<String> command) throws IOException {
        Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
        return new String(process.getInputStream().readAllBytes(), UTF_8);
    }

    /** Reads the properties as the binder does, and starts no client. */
    static final class PrintNameServer {
        public static void main(String[] args) {
            try (var context = SpringApplication.run(PrintNameServer.class)) {
                String found = Binder.get(context.getEnvironment())
                    .bind("spring.cloud.stream.rocketmq.binder", RocketMQBinderConfigurationProperties.class)
                    .get().getNameServer();
                System.out.println("the binder uses NAMESRV_ADDR: " + found.equals(System.getenv("NAMESRV_ADDR")));
            }
        }
    }

    @SpringBootConfiguration
    @EnableAutoConfiguration
    static class Application {
        @Bean
        Consumer<String> shipments() {
            return SHIPPED::add;
        }

        @Bean
        Consumer<String> orders() {
            return body -> { };
        }

        @Bean
        Consumer<String> refunds() {
            return body -> { };
        }

        @Bean
        Consumer<String> audit() {
            return body -> { };
        }
    }
}
