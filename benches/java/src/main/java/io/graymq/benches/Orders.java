package io.graymq.benches;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Takes one order a line and answers each with a rate, so that one warm JVM serves every run. */
final class Orders {
    static final long PATIENCE_MILLIS = 60_000;

    private Orders() {
    }

    /** Carries out an order, and returns messages a second. */
    interface Handler {
        double rate(String[] words) throws Exception;
    }

    /** The work for one message. */
    interface Step {
        void take(long number) throws Exception;
    }

    static void serve(Handler handler) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            try {
                System.out.println("rate " + handler.rate(line.split(" ")));
            } catch (Exception failure) {
                System.out.println("failed " + failure.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    /** Shares {@code count} steps among threads, and waits for them all. */
    static void share(long count, int threads, Step step) throws Exception {
        List<Callable<Void>> shares = new ArrayList<>();
        for (int thread = 0; thread < threads; thread++) {
            long from = count * thread / threads;
            long until = count * (thread + 1) / threads;
            shares.add(() -> {
                for (long number = from; number < until; number++) {
                    step.take(number);
                }
                return null;
            });
        }
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        try {
            for (Future<Void> share : pool.invokeAll(shares)) {
                share.get();
            }
        } finally {
            pool.shutdown();
        }
    }

    static byte[] noise(int bytes) {
        byte[] body = new byte[bytes];
        ThreadLocalRandom.current().nextBytes(body);
        return body;
    }

    static double rateSince(long beganNanos, long count) {
        return count * 1e9 / (System.nanoTime() - beganNanos);
    }

    static void acquire(Semaphore window, int permits) throws InterruptedException, TimeoutException {
        if (!window.tryAcquire(permits, PATIENCE_MILLIS, TimeUnit.MILLISECONDS)) {
            throw new TimeoutException("a message was not consumed");
        }
    }

    /** Spreads the marks evenly. */
    static boolean isMarked(long number, int percent) {
        return number * percent % 100 < percent;
    }
}
