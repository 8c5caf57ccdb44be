package dev.decrest;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.nio.LongBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.After;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;

/** Calls from several threads, and during and after close. */
public final class LifecycleTest extends Fixture {
    private final ExecutorService executor = Executors.newCachedThreadPool();
    private final List<Future<?>> tasks = new ArrayList<>();

    private void start(int threadCount, Runnable task) {
        for (int i = 0; i < threadCount; i++) {
            tasks.add(executor.submit(task));
        }
    }

    /** Rethrows the failures of the other threads. */
    @After
    public void joinTasks() throws Exception {
        for (Future<?> task : tasks) {
            task.get();
        }
    }

    private static boolean isClosed(Runnable call) {
        try {
            call.run();
            return false;
        } catch (IllegalStateException e) {
            return true;
        }
    }

    @Test
    public void everyCallAfterCloseThrows() {
        CompiledModel model = open("negate.onnx");
        Governor governor = Governor.create(context, options);
        for (int i = 0; i < 2; i++) {
            model.close();
            governor.close();
        }
        for (ThrowingRunnable call : List.<ThrowingRunnable>of(
                () -> checkNegation(model, 1), model::getAdvice, model::getUnits,
                () -> model.setLimits(Mode.AUTO, 0, 0), () -> model.waitUntilSettled(Duration.ZERO),
                () -> model.supplyConditions(new Conditions()), governor::getAdvice,
                () -> governor.supplyConditions(new Conditions()),
                () -> governor.recordInference(ComputeUnit.NPU, Duration.ofMillis(1)))) {
            assertFails(IllegalStateException.class, "is closed", call);
        }
        assertTrue(context.receivers.isEmpty());
    }

    @Test
    public void buffersOutliveTheirModel() {
        LongBuffer view;
        try (CompiledModel model = open("dynamic.onnx")) {
            List<TensorBuffer> inputs = model.createInputBuffers();
            inputs.get(0).resize(1, 2).writeLong(new long[] {1, 2});
            view = model.run(inputs).get(0).getByteBuffer().asLongBuffer();
        }
        System.gc();
        long[] values = new long[2];
        view.get(values);
        assertArrayEquals(new long[] {-1, -2}, values);
    }

    @Test
    public void concurrentRunsGetTheirOwnResults() throws Exception {
        for (int maxConcurrentRuns : new int[] {1, 3}) {
            options.maxConcurrentRuns = maxConcurrentRuns;
            AtomicInteger runCount = new AtomicInteger();
            try (CompiledModel model = open("negate.onnx")) {
                start(6, () -> {
                    for (int i = 0; i < 100; i++) {
                        checkNegation(model, runCount.incrementAndGet());
                        model.getAdvice();
                    }
                });
                joinTasks();
                assertEquals(600, model.getUnits().get(0).runCount);
            }
        }
    }

    @Test
    public void closeWaitsForARunInsideOnnxRuntime() throws Exception {
        CompiledModel model = open("negate.onnx");
        checkNegation(model, 1);
        assertTrue(model.waitUntilSettled(Duration.ofSeconds(30)));
        OrtSpy.setBlocking(true);
        try {
            start(1, () -> checkNegation(model, 2));
            waitUntil(() -> OrtSpy.hasBlockedRuns(1));
            start(2, model::close);
            waitUntil(() -> isClosed(model::getAdvice));
            Thread.sleep(50);
            assertFalse(tasks.stream().anyMatch(Future::isDone));
        } finally {
            OrtSpy.setBlocking(false);
        }
    }

    @Test
    public void closeRacesWithCallsAndBroadcasts() throws Exception {
        options.listener = advice -> {};
        for (int i = 0; i < 20; i++) {
            options.maxConcurrentRuns = 1 + i % 3;
            CompiledModel model = open("negate.onnx");
            AtomicInteger runCount = new AtomicInteger();
            start(4, () -> {
                while (!isClosed(() -> checkNegation(model, runCount.incrementAndGet()))) {
                    Thread.yield();
                }
            });
            start(1, () -> {
                while (!context.receivers.isEmpty()) {
                    context.setBatteryPercent(runCount.get() % 100);
                }
            });
            waitUntil(() -> runCount.get() > 20);
            start(2, model::close);
            joinTasks();
        }
    }

    @Test
    public void listenerMayCloseItsModel() throws Exception {
        CompletableFuture<CompiledModel> openedModel = new CompletableFuture<>();
        CompletableFuture<Advice> firstAdvice = new CompletableFuture<>();
        options.listener = advice -> {
            openedModel.join().close();
            firstAdvice.complete(advice);
        };
        openedModel.complete(open("negate.onnx"));
        assertEquals(Mode.PERFORMANCE, firstAdvice.get().mode);
        assertTrue(isClosed(openedModel.get()::getAdvice));
    }
}
