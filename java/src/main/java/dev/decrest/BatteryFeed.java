package dev.decrest;

import android.content.BroadcastReceiver;
import android.content.Context;
import android.content.Intent;
import android.content.IntentFilter;
import android.os.BatteryManager;
import android.os.PowerManager;
import java.util.Objects;
import java.util.function.Consumer;

/**
 * Reports the battery's state and the battery saver, which native code cannot read on Android. A
 * model or governor that is created with a {@link Context} has its own feed by default.
 */
public final class BatteryFeed implements AutoCloseable {
    private final Context context;
    private final Consumer<Conditions> consumer;
    private final BroadcastReceiver receiver = new BroadcastReceiver() {
        @Override
        public void onReceive(Context unused, Intent intent) {
            publish(intent);
        }
    };
    private Intent batteryIntent; // the latest, or null
    private boolean isClosed;

    private BatteryFeed(Context context, Consumer<Conditions> consumer) {
        this.context = context;
        this.consumer = Objects.requireNonNull(consumer, "consumer");
    }

    /** Calls {@code consumer} before it returns, and then on the main thread at each change. */
    public static BatteryFeed start(Context context, Consumer<Conditions> consumer) {
        BatteryFeed feed = new BatteryFeed(context.getApplicationContext(), consumer);
        feed.register();
        return feed;
    }

    /** Stops the feed. The consumer is not called after this returns. It may be called again. */
    @Override
    public synchronized void close() {
        if (!isClosed) {
            isClosed = true;
            context.unregisterReceiver(receiver);
        }
    }

    private synchronized void register() {
        // Only the system sends these, so registering needs no RECEIVER_EXPORTED flag.
        IntentFilter filter = new IntentFilter(Intent.ACTION_BATTERY_CHANGED);
        filter.addAction(PowerManager.ACTION_POWER_SAVE_MODE_CHANGED);
        Intent stickyIntent = context.registerReceiver(receiver, filter);
        try {
            publish(stickyIntent);
        } catch (RuntimeException e) {
            close();
            throw e;
        }
    }

    private synchronized void publish(Intent intent) {
        if (isClosed) {
            return;
        }
        if (intent != null && Intent.ACTION_BATTERY_CHANGED.equals(intent.getAction())) {
            batteryIntent = intent;
        }
        Conditions conditions = batteryIntent == null ? new Conditions() : parse(batteryIntent);
        PowerManager powerManager = context.getSystemService(PowerManager.class);
        if (powerManager != null) {
            conditions.isPowerSaveMode = powerManager.isPowerSaveMode();
        }
        consumer.accept(conditions);
    }

    /** The current is left unknown, because its unit and its sign differ between phones. */
    private static Conditions parse(Intent intent) {
        Conditions conditions = new Conditions();
        conditions.hasBattery = intent.getBooleanExtra(BatteryManager.EXTRA_PRESENT, true);
        if (!conditions.hasBattery) {
            conditions.isOnMains = true;
            return conditions;
        }
        conditions.isOnMains = intent.getIntExtra(BatteryManager.EXTRA_PLUGGED, 0) != 0
                && intent.getIntExtra(BatteryManager.EXTRA_STATUS, 0)
                        != BatteryManager.BATTERY_STATUS_DISCHARGING;
        int scale = intent.getIntExtra(BatteryManager.EXTRA_SCALE, 100);
        conditions.batteryPercent =
                100 * getExtra(intent, BatteryManager.EXTRA_LEVEL, 0, scale) / scale;
        // Some phones report whole volts instead of millivolts, which is too coarse to use.
        conditions.batteryVolts =
                getExtra(intent, BatteryManager.EXTRA_VOLTAGE, 2000, 20000) / 1000;
        conditions.batteryCelsius =
                getExtra(intent, BatteryManager.EXTRA_TEMPERATURE, -399, 2000) / 10;
        return conditions;
    }

    /** Returns NaN if the extra is missing, or outside {@code min} to {@code max}. */
    private static double getExtra(Intent intent, String name, int min, int max) {
        int value = intent.getIntExtra(name, Integer.MIN_VALUE);
        return value >= min && value <= max ? value : Double.NaN;
    }
}
