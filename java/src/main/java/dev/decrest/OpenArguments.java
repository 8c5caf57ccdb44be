package dev.decrest;

import java.io.File;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.List;

/** A model's location and a snapshot of the options, in fields that native code reads by name. */
final class OpenArguments {
    ByteBuffer modelPath, modelBytes;
    int modelDescriptor = -1;
    long modelOffset, modelSize;

    final int mode;
    final double rateHz, deadlineSeconds, currentLimitAmperes, powerLimitWatts;
    final double performancePercent, saverPercent, hotCelsius;
    final ByteBuffer devicePath, sysfsPath;

    ByteBuffer units, unitOptions, sessionOptions, dims, fallbackPath, cachePath;
    int maxConcurrentRuns, priority, isCacheDisabled;
    double tolerance;
    long maxWeightBytes;

    OpenArguments(GovernorOptions options) {
        mode = options.mode == null ? 0 : options.mode.ordinal();
        rateHz = options.rateHz;
        deadlineSeconds = options.deadlineSeconds;
        currentLimitAmperes = options.currentLimitAmperes;
        powerLimitWatts = options.powerLimitWatts;
        performancePercent = options.performancePercent;
        saverPercent = options.saverPercent;
        hotCelsius = options.hotCelsius;
        devicePath = encode("options.deviceFile", options.deviceFile);
        sysfsPath = encode("options.sysfsDirectory", options.sysfsDirectory);
    }

    OpenArguments(ModelOptions options, File defaultCacheDirectory) {
        this(options);
        if (options.maxConcurrentRuns < 0) {
            throw new IllegalArgumentException("options.maxConcurrentRuns is "
                    + options.maxConcurrentRuns + "; expected a value >= 0");
        }
        units = encode("options.units", options.units);
        unitOptions = encode("options.unitOptions", options.unitOptions);
        sessionOptions = encode("options.sessionOptions", options.sessionOptions);
        fallbackPath = encode("options.fallbackFile", options.fallbackFile);
        dims = encode("options.dims", options.dims);
        cachePath = encode("options.cacheDirectory",
                options.cacheDirectory == null ? defaultCacheDirectory : options.cacheDirectory);
        maxConcurrentRuns = options.maxConcurrentRuns;
        priority = options.priority;
        isCacheDisabled = options.isCacheDisabled ? 1 : 0;
        tolerance = options.tolerance;
        maxWeightBytes = options.maxWeightBytes;
    }

    void setModelPath(File file) {
        modelPath = encode("the model's path", file);
    }

    private static ByteBuffer encode(String name, File file) {
        return file == null ? null : encode(name, Collections.singletonList(file.getPath()));
    }

    /** Returns a direct buffer of NUL-terminated UTF-8 strings, of which the last is empty. */
    private static ByteBuffer encode(String name, List<String> strings) {
        if (strings == null) {
            return null;
        }
        StringBuilder text = new StringBuilder();
        for (String string : strings) {
            if (string == null || string.isEmpty() || string.indexOf('\0') >= 0) {
                throw new IllegalArgumentException(name + " has the value \"" + string
                        + "\"; expected a non-empty string without a NUL character");
            }
            text.append(string).append('\0');
        }
        byte[] bytes = text.append('\0').toString().getBytes(StandardCharsets.UTF_8);
        return ByteBuffer.allocateDirect(bytes.length).put(bytes);
    }
}
