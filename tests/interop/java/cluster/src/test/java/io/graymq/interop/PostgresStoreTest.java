package io.graymq.interop;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;

// One database at a time leaves the machine to the other tests.
@Execution(ExecutionMode.SAME_THREAD)
class PostgresStoreTest extends FlagStoreTest {
    private Postgres database;
    private int sessions;

    @BeforeEach
    void startTheDatabase() throws IOException {
        database = postgres();
    }

    @Override
    Node onTheStore() throws IOException {
        return at(database.url());
    }

    /** With nothing on disk, all that it remembers is in the database. */
    private Node at(String url) throws IOException {
        return nameServer("--memory", "--flag-store", url);
    }

    @Test
    void nameServersShareEveryChangeAndPassItOn() throws Exception {
        Node first = onTheStore();
        Node second = onTheStore();
        flagAtOnce(List.of(first, second));

        Node broker = broker("a", second.address(Lane.NORMAL));
        first.command("gray", "flag", "elsewhere", "gray");
        Waiting.await("the flag").untilAsserted(() -> assertThat(policy(broker)).contains("elsewhere"));
    }

    @Test
    void aBrokerFromAnotherClusterDoesNotOverwriteTheDatabase() throws Exception {
        Node ours = onTheStore();
        ours.command("gray", "flag", "ours", "gray");
        ours.close();
        Node theirs = nameServer();
        Node broker = broker("a", addresses(Lane.NORMAL, ours, theirs));
        theirs.command("gray", "flag", "theirs", "gray");
        theirs.close();

        ours.start();

        Waiting.await("our flags")
            .untilAsserted(() -> assertThat(policy(broker)).contains("ours").doesNotContain("theirs"));
    }

    @Test
    void theUrlDecidesOnTlsAndRefusalsNameTheirCause() throws Exception {
        String trusting = "&sslrootcert=" + database.certificate("ca");
        for (String mode : List.of("disable", "prefer", "require", "verify-ca", "verify-full")) {
            String query = "application_name=" + mode + "&sslmode=" + mode + (mode.contains("-") ? trusting : "");
            String host = mode.equals("verify-full") ? "localhost" : "127.0.0.1";
            at(database.url(host, query)).command("gray", "switch", "on");
            assertThat(database.sql("SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) "
                + "WHERE application_name = '" + mode + "'")).isEqualTo(mode.equals("disable") ? "f" : "t");
        }
        String distrusting = "&sslrootcert=" + database.certificate("server");
        expectRefusal(database.url("127.0.0.1", "sslmode=verify-full" + trusting), "not valid for name");
        expectRefusal(database.url("localhost", "sslmode=verify-ca" + distrusting), "UnknownIssuer");
        expectRefusal(database.url().replace("open", "shut"), "password authentication failed");
        database.sql("UPDATE graymq_policy SET format = 2");
        expectRefusal(database.url(), "its table has format 2");
    }

    @Test
    void theCertificatesOfPostgresManualWork() throws Exception {
        database.present("version-1");
        expectSession(database.url("127.0.0.1", "sslmode=require&channel_binding=require"), true);

        database.present("self-signed");
        String trusting = "&sslrootcert=" + database.certificate("self-signed");
        expectSession(database.url("127.0.0.1", "sslmode=verify-ca" + trusting), true);
        expectSession(database.url("localhost", "sslmode=verify-full" + trusting), true);
        expectRefusal(database.url("127.0.0.1", "sslmode=verify-full" + trusting), "not valid for name");
        expectRefusal(database.url("localhost", "sslmode=verify-ca&sslrootcert=" + database.certificate("ca")),
            "UnknownIssuer");
    }

    @Test
    void preferAndAllowTryTheOtherKindOfConnection() throws Exception {
        expectSession(database.url("127.0.0.1", "sslmode=allow"), false);
        database.accept("hostssl", "scram-sha-256");
        expectSession(database.url("127.0.0.1", "sslmode=allow"), true);
        database.accept("hostnossl", "scram-sha-256");
        expectSession(database.url("127.0.0.1", "sslmode=prefer"), false);
        expectRefusal(database.url("127.0.0.1", "sslmode=require"), "no pg_hba.conf entry");
    }

    @Test
    void aClientCertificateTakesThePlaceOfAPassword() throws Exception {
        database.accept("hostssl", "cert");
        String url = withoutPassword(database.url("127.0.0.1", "sslmode=require"));
        expectRefusal(url, "valid client certificate");
        expectSession(url + "&sslcert=" + database.certificate("client") + "&sslkey=" + database.key("client"), true);
    }

    @Test
    void thePasswordCanComeFromTheEnvironment() throws Exception {
        Node nameServer = at(withoutPassword(database.url()));
        assertThat(nameServer.refusal("gray", "switch", "on")).contains("password missing");
        nameServer.restartWith("PGPASSWORD", Postgres.PASSWORD);
        nameServer.command("gray", "switch", "on");
    }

    @Test
    void theNextHostIsTriedWhenTheFirstIsSilent() throws Exception {
        try (ServerSocket silent = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"))) {
            String hosts = "127.0.0.1:" + silent.getLocalPort() + ",127.0.0.1";
            expectSession(database.url(hosts, "connect_timeout=3"), true);
        }
    }

    private static String withoutPassword(String url) {
        return url.replaceFirst("graymq:[^@]*@", "graymq@");
    }

    private void expectSession(String url, boolean encrypted) throws IOException {
        String name = "session" + ++sessions;
        try (Node nameServer = at(url + "&application_name=" + name)) {
            nameServer.command("gray", "switch", "on");
            assertThat(database.sql("SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) "
                + "WHERE application_name = '" + name + "'")).isEqualTo(encrypted ? "t" : "f");
        }
    }

    private void expectRefusal(String url, String cause) throws IOException {
        Node nameServer = at(url);
        String refusal = nameServer.refusal("gray", "switch", "off");
        assertThat(refusal).contains(cause);
        assertThat(refusal + nameServer.log()).doesNotContain("sesame");
    }
}
