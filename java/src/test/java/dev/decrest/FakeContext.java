package dev.decrest;

import static org.junit.Assert.assertNotNull;

import android.content.BroadcastReceiver;
import android.content.Context;
import android.content.Intent;
import android.content.IntentFilter;
import android.content.pm.ApplicationInfo;
import android.content.res.AssetManager;
import android.os.PowerManager;
import java.io.File;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** An app's context on a phone whose battery the test controls. */
public final class FakeContext extends Context {
    final Map<BroadcastReceiver, IntentFilter> receivers = new ConcurrentHashMap<>();
    final FakeAssets assets = new FakeAssets();
    private final File cacheDirectory;
    private Intent stickyIntent;
    private boolean isPowerSaveMode;

    public FakeContext(File cacheDirectory) {
        this.cacheDirectory = cacheDirectory;
    }

    public void setBatteryPercent(int percent) {
        setBattery(Map.of("level", percent, "scale", 100, "plugged", 0, "status", 3));
    }

    void setBattery(Map<String, Object> extras) {
        stickyIntent = broadcast(Intent.ACTION_BATTERY_CHANGED, extras);
    }

    void setPowerSaveMode(boolean isEnabled) {
        isPowerSaveMode = isEnabled;
        broadcast(PowerManager.ACTION_POWER_SAVE_MODE_CHANGED, Map.of());
    }

    private Intent broadcast(String action, Map<String, Object> extras) {
        Intent intent = new Intent() {
            @Override
            public String getAction() {
                return action;
            }

            @Override
            public boolean getBooleanExtra(String name, boolean defaultValue) {
                return (Boolean) extras.getOrDefault(name, defaultValue);
            }

            @Override
            public int getIntExtra(String name, int defaultValue) {
                return (Integer) extras.getOrDefault(name, defaultValue);
            }
        };
        receivers.forEach((receiver, filter) -> {
            if (filter.hasAction(action)) {
                receiver.onReceive(this, intent);
            }
        });
        return intent;
    }

    @Override
    public Context getApplicationContext() {
        return this;
    }

    @Override
    public ApplicationInfo getApplicationInfo() {
        ApplicationInfo info = new ApplicationInfo();
        info.nativeLibraryDir = "/data/app/example/lib/arm64";
        return info;
    }

    @Override
    public AssetManager getAssets() {
        return assets;
    }

    @Override
    public File getCacheDir() {
        return cacheDirectory;
    }

    @Override
    public <T> T getSystemService(Class<T> serviceClass) {
        return serviceClass.cast(new PowerManager() {
            @Override
            public boolean isPowerSaveMode() {
                return isPowerSaveMode;
            }
        });
    }

    @Override
    public Intent registerReceiver(BroadcastReceiver receiver, IntentFilter filter) {
        receivers.put(receiver, filter);
        return stickyIntent;
    }

    @Override
    public void unregisterReceiver(BroadcastReceiver receiver) {
        assertNotNull("the receiver is not registered", receivers.remove(receiver));
    }
}
