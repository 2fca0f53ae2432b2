package io.graymq.interop.spring;

import static io.graymq.interop.Waiting.await;
import static org.assertj.core.api.Assertions.assertThat;

import io.graymq.interop.Graymq;
import io.graymq.interop.Lane;
import io.graymq.interop.spring.Shop.Order;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.api.parallel.ResourceLock;

/** Whole releases under live traffic. All instances use one address, as in a rolling update. */
@ResourceLock(Instance.LOGGING)
class ReleaseTest {
    private static final String OLD_TAGS = "--billing.tags=paid || created";
    private static final String NEW_TAGS = "--billing.tags=paid || shipped";

    private final List<Instance> instances = new ArrayList<>();
    private final List<Traffic> traffics = new ArrayList<>();
    private Graymq graymq;

    @BeforeEach
    void startBroker(@TempDir Path folder) {
        graymq = new Graymq(folder, List.of("--memory", "--topic", Shop.TOPIC + ":4", "--group", Shop.GROUP,
            "--set", "messageDelayLevel=1s 1s 1s"));
    }

    @AfterEach
    void stopEverything() {
        traffics.forEach(Traffic::close);
        instances.forEach(Instance::close);
        graymq.close();
    }

    /** The producers move from the tag "created" to "shipped" on the way. */
    @Test
    void aRollingReleaseChangesATagAndLosesNothing() throws Exception {
        Instance old1 = deploy(OLD_TAGS);
        Instance old2 = deploy(OLD_TAGS);
        Traffic paid = traffic("paid");
        Traffic created = traffic("created");
        awaitWork(old2, "created");

        release("start", "--weight", "25");
        Instance new1 = deploy(NEW_TAGS);
        Traffic shipped = traffic("shipped");
        awaitWork(new1, "paid");

        old1.close();
        Instance new2 = deploy(NEW_TAGS);
        release("weight", "50");
        awaitWork(new2, "shipped");
        expectBilled(created.stop(), old1, old2);

        release("weight", "75");
        await("a healthy verdict").untilAsserted(() -> release("check"));
        release("finish");
        old2.close();
        awaitWork(new1, "paid");
        awaitWork(new2, "shipped");

        expectBilled(paid.stop(), old1, old2, new1, new2);
        expectBilled(shipped.stop(), new1, new2);
    }

    @Test
    void anAbortedReleaseLosesNothingThatItsCanaryFailed() throws Exception {
        Instance old1 = deploy(OLD_TAGS);
        Instance old2 = deploy(OLD_TAGS);
        Traffic paid = traffic("paid");
        Traffic created = traffic("created");
        awaitWork(old2, "paid");

        release("start", "--weight", "50");
        Instance broken = deploy(NEW_TAGS, "--billing.broken=true");
        old1.close();
        await("the canary's failures").until(() -> broken.billing().failures.get() >= 20);
        graymq.refusal("release", "finish", Shop.GROUP);

        release("abort");
        awaitWork(old2, "paid");
        broken.close();
        awaitWork(old2, "paid");

        expectBilled(paid.stop(), old1, old2);
        expectBilled(created.stop(), old1, old2);
    }

    private Instance deploy(String... properties) {
        Instance instance = Instance.start(graymq, Lane.NORMAL, properties);
        instances.add(instance);
        return instance;
    }

    private Traffic traffic(String tag) throws Exception {
        Traffic traffic = new Traffic(graymq.nameServer(Lane.NORMAL), tag);
        traffics.add(traffic);
        return traffic;
    }

    private void release(String command, String... arguments) {
        graymq.command(Stream.concat(Stream.of("release", command, Shop.GROUP), Stream.of(arguments))
            .toArray(String[]::new));
    }

    /** Waits until the instance has billed one more order with this tag. */
    private static void awaitWork(Instance instance, String tag) {
        List<Order> billed = instance.billing().billed;
        int before = billed.size();
        await("an order with the tag " + tag)
            .until(() -> billed.stream().skip(before).anyMatch(order -> order.item().equals(tag)));
    }

    private static void expectBilled(List<Order> orders, Instance... by) {
        await("the orders").untilAsserted(() -> {
            List<Order> missing = new ArrayList<>(orders);
            Stream.of(by).forEach(instance -> missing.removeAll(instance.billing().billed));
            assertThat(missing).as("the missing ones of %d orders", orders.size()).isEmpty();
        });
    }
}
