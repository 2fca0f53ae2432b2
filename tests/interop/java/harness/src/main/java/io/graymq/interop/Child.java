package io.graymq.interop;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** A child process whose output goes to a file. Closing it kills it. */
public final class Child implements AutoCloseable {
    private final Process process;
    private final Path log;

    public Child(List<String> command, Path log) {
        this.log = log;
        try {
            process = new ProcessBuilder(command)
                .directory(log.getParent().toFile())
                .redirectErrorStream(true)
                .redirectOutput(log.toFile())
                .start();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public String output() {
        try {
            return new String(Files.readAllBytes(log), StandardCharsets.UTF_8);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public void assertRunning() {
        assertThat(process.isAlive()).as(() -> "running, after printing:\n" + output()).isTrue();
    }

    public void awaitEnd() {
        Waiting.await("the exit of the process that writes " + log).until(() -> !process.isAlive());
    }

    /** Waits for the process to end with this status, and returns its output. */
    public String expectExit(int status) {
        awaitEnd();
        assertThat(process.exitValue()).as(() -> "exit status, after printing:\n" + output()).isEqualTo(status);
        return output();
    }

    /** Sends a signal such as {@code STOP}. */
    public void signal(String name) {
        List<String> command = List.of("sh", "-c", "kill -s " + name + " " + process.pid());
        try (Child kill = new Child(command, log.resolveSibling("signal.log"))) {
            kill.expectExit(0);
        }
    }

    /** Sends SIGTERM. */
    public void terminate() {
        process.destroy();
    }

    @Override
    public void close() {
        process.destroyForcibly().onExit().join();
    }
}
