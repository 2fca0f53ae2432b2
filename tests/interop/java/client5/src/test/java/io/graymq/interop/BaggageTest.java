package io.graymq.interop;

import static io.graymq.interop.Waiting.await;
import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Orders go through Invoicing, which has no canary, to Mailing, which has one. */
class BaggageTest {
    @TempDir
    private Path folder;

    @Test
    void theOpenTelemetryAgentCarriesAMarkThroughAServiceWithoutACanary() {
        try (Graymq graymq = new Graymq(folder, List.of("--memory", "--topic", "Orders:1", "--topic", "Invoices:1",
                 "--set", "grayBaggageKey=lane"));
             Child invoicing = invoicingUnderTheAgent(graymq);
             Child stable = mailing(graymq, Lane.NORMAL);
             Child canary = mailing(graymq, Lane.GRAY)) {
            graymq.command("wait", "Mailing", "--members", "2");
            graymq.command("send", "Orders", "marked", "--lane", "gray", "--property", "baggage=user=7");
            graymq.command("send", "Orders", "plain");

            await("both invoices").failFast(invoicing::assertRunning)
                .until(() -> (stable.output() + canary.output()).lines().count() >= 2);
            assertThat(canary.output().lines()).containsExactly("marked");
            assertThat(stable.output().lines()).containsExactly("plain");
            assertThat(graymq.command("peek", "Invoices", "--json")).contains("user=7");
        }
    }

    /** The agent exports nothing, and instruments only RocketMQ, so that it starts sooner. */
    private Child invoicingUnderTheAgent(Graymq graymq) {
        return new Child(List.of(
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.home=" + folder,
            "-javaagent:" + Path.of("target", "opentelemetry-javaagent.jar").toAbsolutePath(),
            "-Dotel.traces.exporter=none", "-Dotel.metrics.exporter=none", "-Dotel.logs.exporter=none",
            "-Dotel.instrumentation.common.default-enabled=false",
            "-Dotel.instrumentation.rocketmq-client.enabled=true",
            "-Drocketmq.namesrv.addr=" + graymq.nameServer(Lane.NORMAL),
            "-cp", System.getProperty("java.class.path"), Invoicing.class.getName()),
            folder.resolve("invoicing.log"));
    }

    private Child mailing(Graymq graymq, Lane lane) {
        return new Child(List.of(System.getenv("GRAYMQ_BIN"), "consume", "Invoices", "--group", "Mailing",
            "--namesrv", graymq.nameServer(lane)), folder.resolve("mailing-" + lane + ".log"));
    }
}
