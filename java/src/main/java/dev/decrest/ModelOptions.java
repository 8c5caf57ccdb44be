package dev.decrest;

import java.io.File;
import java.util.List;

/**
 * The options of a {@link CompiledModel}. They are read once, at its creation. 0 or null selects a
 * field's default.
 */
public final class ModelOptions extends GovernorOptions {
    /** Any of "cpu", "gpu", "npu" and "adreno"; default all detected hardware. */
    public List<String> units;

    /** "UNIT.KEY=VALUE" sets a provider option, and "UNIT.threads=N" a thread count. */
    public List<String> unitOptions;

    /** "KEY=VALUE" settings for the ONNX Runtime sessions of every unit. */
    public List<String> sessionOptions;

    /** For a precompiled model: its source model, which runs if the context cannot. */
    public File fallbackFile;

    /** "NAME=N" or "NAME=N,N,...": the sizes of dynamic dimensions for which the NPU compiles. */
    public List<String> dims;

    /** Further calls of {@code run} wait. The default is 1, and the maximum 256. */
    public int maxConcurrentRuns;

    /** Where models compete for a unit or for current, the higher priority goes first. */
    public int priority;

    /** The maximum relative error of a unit's outputs; the default depends on the precision. */
    public double tolerance;

    /** The limit on the weights of all sessions; by default about three times the model's. */
    public long maxWeightBytes;

    /** For profiles and compiled contexts; default "decrest" in the app's cache directory. */
    public File cacheDirectory;

    public boolean isCacheDisabled;
}
