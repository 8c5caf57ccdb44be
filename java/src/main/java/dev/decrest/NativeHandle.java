package dev.decrest;

import android.content.Context;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/**
 * Owns a native model or governor and its battery feed. It counts the calls in progress, so that
 * none can use the native object after it has been freed.
 */
final class NativeHandle {
    private final String className;
    private long handle; // 0 once it has been freed
    private int callCount;
    private boolean isClosed;
    private volatile BatteryFeed batteryFeed;

    NativeHandle(String className, long handle) {
        this.className = className;
        this.handle = handle;
    }

    /** Moves a listener off the governor's thread, which must not block or close its governor. */
    static AdviceListener makeAsynchronous(AdviceListener listener) {
        if (listener == null) {
            return null;
        }
        Executor executor = new ThreadPoolExecutor(0, 1, 1, TimeUnit.SECONDS,
                new LinkedBlockingQueue<>(), task -> new Thread(task, "decrest-listener"));
        return advice -> executor.execute(() -> listener.onAdviceChanged(advice));
    }

    /** Does nothing if {@code context} is null. */
    void startBatteryFeed(Context context, GovernorOptions options) {
        if (context != null && !options.isBatteryFeedDisabled) {
            batteryFeed = BatteryFeed.start(context, this::supplyConditions);
        }
    }

    /** Returns the handle, which is valid until {@link #release}. */
    synchronized long acquire() {
        if (isClosed) {
            throw new IllegalStateException("this " + className + " is closed");
        }
        callCount++;
        return handle;
    }

    synchronized void release() {
        if (--callCount == 0 && isClosed) {
            notifyAll();
        }
    }

    Advice getAdvice() {
        long instance = acquire();
        try {
            return Native.getAdvice(instance);
        } finally {
            release();
        }
    }

    void supplyConditions(Conditions conditions) {
        long instance = acquire();
        try {
            Native.supplyConditions(instance, conditions, toAnswer(conditions.isOnMains),
                    toAnswer(conditions.hasBattery), toAnswer(conditions.isPowerSaveMode));
        } finally {
            release();
        }
    }

    void close() {
        if (batteryFeed != null) {
            batteryFeed.close();
        }
        long instance = detach();
        if (instance != 0) {
            Native.close(instance);
        }
    }

    /** Rejects new calls, and waits for those in progress. Only one caller receives the handle. */
    private synchronized long detach() {
        boolean wasInterrupted = false;
        isClosed = true;
        while (callCount > 0) {
            try {
                wait();
            } catch (InterruptedException e) {
                wasInterrupted = true;
            }
        }
        if (wasInterrupted) {
            Thread.currentThread().interrupt();
        }
        long instance = handle;
        handle = 0;
        return instance;
    }

    /** Returns a decrest_answer. */
    private static int toAnswer(Boolean value) {
        return value == null ? 0 : value ? 2 : 1;
    }
}
