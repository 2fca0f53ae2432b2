package io.graymq.interop;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** A graymq name server or broker in a process of its own, which keeps its ports when it restarts. */
final class Node implements AutoCloseable {
    private final Path folder;
    private final String role;
    private final List<String> flags;
    private final List<String> launcher = new ArrayList<>(List.of("env"));
    private Child process;
    private JsonObject ports;
    private int starts;

    /** {@code role} is {@code namesrv} or {@code broker}. */
    Node(Path folder, String role, List<String> flags) {
        this.folder = folder;
        this.role = role;
        this.flags = flags;
    }

    void start() throws IOException {
        Path portsFile = folder.resolve("ports-" + ++starts + ".json");
        String gray = port(Lane.GRAY);
        List<String> words = new ArrayList<>(List.of(role, "--ports-file", portsFile.toString(),
            "--" + role + "-port", port(Lane.NORMAL), "--lane", "gray=" + gray + ":" + gray, "--http-port", "0"));
        words.addAll(flags);
        List<String> command = new ArrayList<>(launcher);
        command.addAll(commandLine(words));
        process = new Child(command, folder.resolve("start-" + starts + ".log"));
        Waiting.await(portsFile.toString()).failFast(process::assertRunning).until(() -> Files.exists(portsFile));
        ports = JsonParser.parseString(Files.readString(portsFile)).getAsJsonObject();
    }

    /** Restarts it with one more environment variable. */
    void restartWith(String name, String value) throws IOException {
        close();
        launcher.add(name + "=" + value);
        start();
    }

    String address(Lane lane) {
        JsonObject ofLane = lane == Lane.NORMAL ? ports : ports.getAsJsonObject("lanes").getAsJsonObject("gray");
        return ofLane.get(role).getAsString();
    }

    String log() {
        return process.output();
    }

    /** Runs an operating command that must succeed, and returns its output. */
    String command(String... words) {
        return operate(0, words);
    }

    /** Runs an operating command that must be refused, and returns its output. */
    String refusal(String... words) {
        return operate(1, words);
    }

    /** Sends SIGTERM, which must end it with status 0. */
    void stop() {
        process.terminate();
        process.expectExit(0);
    }

    @Override
    public void close() {
        process.close();
    }

    private String operate(int status, String... words) {
        List<String> command = commandLine(List.of(words));
        command.addAll(List.of("--server", ports.get("http").getAsString()));
        try (Child child = new Child(command, folder.resolve("command-" + Thread.currentThread().getName() + ".log"))) {
            return child.expectExit(status);
        }
    }

    private String port(Lane lane) {
        return ports == null ? "0" : address(lane).split(":")[1];
    }

    private static List<String> commandLine(List<String> words) {
        List<String> command = new ArrayList<>(List.of(System.getenv("GRAYMQ_BIN")));
        command.addAll(words);
        return command;
    }
}
