package dev.decrest;

import android.content.Context;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.StandardCopyOption;
import java.time.Duration;
import java.util.Objects;

/**
 * Advises an application that runs its own ONNX Runtime session: which variant of a split model to
 * run, in which NPU mode, and how often. It reads the sensors once a second on its own thread.
 *
 * <p>All methods are thread-safe. After {@link #close} they throw {@link IllegalStateException}.
 */
public final class Governor implements AutoCloseable {
    private final NativeHandle handle;

    private Governor(Context context, File splitModel, GovernorOptions options) {
        OpenArguments arguments = new OpenArguments(options);
        arguments.setModelPath(splitModel);
        handle = new NativeHandle("Governor",
                Native.openGovernor(arguments, NativeHandle.makeAsynchronous(options.listener)));
        try {
            handle.startBatteryFeed(context, options);
        } catch (RuntimeException e) {
            handle.close();
            throw e;
        }
    }

    /** Starts a governor with the default options, which assumes the model's peak currents. */
    public static Governor create(Context context) {
        return create(context, new GovernorOptions());
    }

    /** Starts a governor that assumes the model's peak currents. */
    public static Governor create(Context context, GovernorOptions options) {
        return create(context, (File) null, options);
    }

    /** Starts a governor that reads the peak currents from a split model's metadata. */
    public static Governor create(Context context, File splitModel, GovernorOptions options) {
        return new Governor(Objects.requireNonNull(context, "context"), splitModel, options);
    }

    /** The same for a split model in the assets, which is briefly copied to the cache directory. */
    public static Governor create(Context context, String assetName, GovernorOptions options) {
        try (InputStream stream = context.getAssets().open(assetName)) {
            File copy = File.createTempFile("decrest-", ".onnx", context.getCacheDir());
            try {
                Files.copy(stream, copy.toPath(), StandardCopyOption.REPLACE_EXISTING);
                return create(context, copy, options);
            } finally {
                copy.delete();
            }
        } catch (IOException e) {
            throw AndroidSupport.wrapAssetError(assetName, e);
        }
    }

    /** Starts a governor outside Android, with no battery feed. {@code splitModel} may be null. */
    public static Governor create(File splitModel, GovernorOptions options) {
        return new Governor(null, splitModel, options);
    }

    /** Returns the latest decision. It does not block, so it can be called for each inference. */
    public Advice getAdvice() {
        return handle.getAdvice();
    }

    /** Records one inference that followed the advice. Later advice is for {@code unit}. */
    public void recordInference(ComputeUnit unit, Duration latency) {
        long governor = handle.acquire();
        try {
            Native.recordInference(governor, unit.ordinal(), latency.toNanos() / 1e9);
        } finally {
            handle.release();
        }
    }

    /** Overrides the sensors until the next call. The advice is updated asynchronously. */
    public void supplyConditions(Conditions conditions) {
        handle.supplyConditions(conditions);
    }

    /** Stops the governor and its battery feed. It may be called again. */
    @Override
    public void close() {
        handle.close();
    }
}
