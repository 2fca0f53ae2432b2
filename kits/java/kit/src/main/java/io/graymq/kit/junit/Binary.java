package io.graymq.kit.junit;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.JarURLConnection;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;
import java.util.Locale;

/** Finds the binary: in {@code GRAYMQ_BIN}, else in the jar {@code graymq-test}, else on the {@code PATH}. */
final class Binary {
    private Binary() {
    }

    static String find() {
        String named = System.getenv("GRAYMQ_BIN");
        if (named != null) {
            return named;
        }
        String system = System.getProperty("os.name").toLowerCase(Locale.ROOT).split(" ")[0].replace("mac", "macos");
        String processor = System.getProperty("os.arch").replace("amd64", "x86_64");
        String file = "windows".equals(system) ? "graymq.exe" : "graymq";
        URL bundled = Binary.class.getResource("/META-INF/graymq/" + system + "-" + processor + "/" + file);
        try {
            return bundled == null ? "graymq" : unpack((JarURLConnection) bundled.openConnection(), file).toString();
        } catch (IOException e) {
            throw new UncheckedIOException("cannot unpack " + bundled + "; name a binary in GRAYMQ_BIN", e);
        }
    }

    /** Each build is unpacked once, into the user's own cache. */
    private static synchronized Path unpack(JarURLConnection bundled, String file) throws IOException {
        String build = Long.toHexString(bundled.getJarEntry().getCrc()) + "-" + bundled.getJarEntry().getSize();
        Path binary = Paths.get(System.getProperty("user.home"), ".cache", "graymq", build, file);
        if (!Files.exists(binary)) {
            // Another JVM may be doing the same, and must not see half of a file.
            Path draft = Files.createTempFile(Files.createDirectories(binary.getParent()), file, ".part");
            try (InputStream in = bundled.getInputStream()) {
                Files.copy(in, draft, StandardCopyOption.REPLACE_EXISTING);
                draft.toFile().setExecutable(true);
                Files.move(draft, binary, StandardCopyOption.ATOMIC_MOVE);
            } finally {
                Files.deleteIfExists(draft);
            }
        }
        return binary;
    }
}
