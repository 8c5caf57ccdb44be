package dev.decrest;

import android.content.Context;
import android.content.res.AssetFileDescriptor;
import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;

/**
 * An ONNX model that runs on the NPU, GPU and CPU, within the battery's limits. It starts on the
 * CPU, and moves to the best units once they have been profiled in the background.
 *
 * <pre>{@code
 * try (CompiledModel model = CompiledModel.create(context, "model.split.onnx")) {
 *     List<TensorBuffer> inputs = model.createInputBuffers();
 *     List<TensorBuffer> outputs = model.createOutputBuffers();
 *     inputs.get(0).writeFloat(pixels);
 *     model.run(inputs, outputs);
 *     float[] scores = outputs.get(0).readFloat();
 * }
 * }</pre>
 *
 * <p>All methods are thread-safe. {@code create} and {@code run} block, so call them off the main
 * thread. After {@link #close}, those that need the native model throw {@link
 * IllegalStateException}. An error of the native library is a {@link DecrestException}.
 */
public final class CompiledModel implements AutoCloseable {
    private static final double SETTLE_POLL_SECONDS = 0.05;

    private final NativeHandle handle;
    private final List<TensorInfo> inputInfos = new ArrayList<>();
    private final List<TensorInfo> outputInfos = new ArrayList<>();

    private CompiledModel(Context context, OpenArguments arguments, ModelOptions options) {
        long model = Native.openModel(arguments, NativeHandle.makeAsynchronous(options.listener));
        handle = new NativeHandle("CompiledModel", model);
        try {
            Native.describeTensors(model, inputInfos, outputInfos);
            handle.startBatteryFeed(context, options);
        } catch (RuntimeException e) {
            handle.close();
            throw e;
        }
    }

    /** Opens a model in the assets, with the default options. */
    public static CompiledModel create(Context context, String assetName) {
        return create(context, assetName, new ModelOptions());
    }

    /** Opens a model in the assets: in place if it is uncompressed, and otherwise in memory. */
    public static CompiledModel create(Context context, String assetName, ModelOptions options) {
        OpenArguments arguments = prepare(context, options);
        arguments.setModelPath(new File(assetName));
        try {
            try (AssetFileDescriptor asset = context.getAssets().openFd(assetName)) {
                arguments.modelDescriptor = asset.getParcelFileDescriptor().getFd();
                arguments.modelOffset = asset.getStartOffset();
                arguments.modelSize = asset.getLength();
                return new CompiledModel(context, arguments, options);
            } catch (FileNotFoundException compressedOrMissing) {
                setModelBytes(arguments, AndroidSupport.readAsset(context, assetName));
                return new CompiledModel(context, arguments, options);
            }
        } catch (IOException e) {
            throw AndroidSupport.wrapAssetError(assetName, e);
        }
    }

    /** Opens a model file, with the default options. */
    public static CompiledModel create(Context context, File file) {
        return create(context, file, new ModelOptions());
    }

    /** Opens a model file. Its external data is resolved relative to its directory. */
    public static CompiledModel create(Context context, File file, ModelOptions options) {
        OpenArguments arguments = prepare(context, options);
        arguments.setModelPath(Objects.requireNonNull(file, "file"));
        return new CompiledModel(context, arguments, options);
    }

    /**
     * Opens the model in the remaining bytes of a buffer. A direct buffer is not copied, and must
     * not be modified until the model is closed.
     */
    public static CompiledModel create(Context context, ByteBuffer bytes, ModelOptions options) {
        OpenArguments arguments = prepare(context, options);
        setModelBytes(arguments, bytes);
        return new CompiledModel(context, arguments, options);
    }

    /** Opens a model file outside Android, with no battery feed and the user's cache directory. */
    public static CompiledModel create(File file, ModelOptions options) {
        OpenArguments arguments = new OpenArguments(options, null);
        arguments.setModelPath(Objects.requireNonNull(file, "file"));
        return new CompiledModel(null, arguments, options);
    }

    /** Returns the inputs, in the model's order. */
    public List<TensorInfo> getInputs() {
        return Collections.unmodifiableList(inputInfos);
    }

    /** Returns the outputs, in the model's order. */
    public List<TensorInfo> getOutputs() {
        return Collections.unmodifiableList(outputInfos);
    }

    /** Allocates a buffer for each input. Resize those with dynamic dimensions, which are 0. */
    public List<TensorBuffer> createInputBuffers() {
        return createBuffers(inputInfos);
    }

    /** Allocates a buffer for each output. */
    public List<TensorBuffer> createOutputBuffers() {
        return createBuffers(outputInfos);
    }

    /** Runs one inference, and returns its outputs in new buffers. */
    public List<TensorBuffer> run(List<TensorBuffer> inputs) {
        List<TensorBuffer> outputs = createOutputBuffers();
        run(inputs, outputs);
        return outputs;
    }

    /**
     * Runs one inference on the calling thread. The lists are in the model's order, and may hold
     * any buffers of the right types, such as the outputs of an earlier run or of another model.
     */
    public void run(List<TensorBuffer> inputs, List<TensorBuffer> outputs) {
        TensorBuffer[] inputArray = checkBuffers("inputs", inputs, inputInfos);
        TensorBuffer[] outputArray = checkBuffers("outputs", outputs, outputInfos);
        ByteBuffer[] inputBuffers = new ByteBuffer[inputArray.length];
        long[][] inputShapes = new long[inputArray.length][];
        for (int i = 0; i < inputArray.length; i++) {
            inputBuffers[i] = inputArray[i].data;
            inputShapes[i] = inputArray[i].currentShape;
        }
        ByteBuffer[] outputBuffers = new ByteBuffer[outputArray.length];
        for (int i = 0; i < outputArray.length; i++) {
            outputBuffers[i] = prepareOutput(outputArray[i], outputInfos.get(i));
        }
        long model = handle.acquire();
        try {
            Native.run(model, inputBuffers, inputShapes, outputBuffers, outputArray);
        } finally {
            handle.release();
        }
    }

    /**
     * Profiles the units at full speed, which needs one earlier run, and waits until the best plan
     * is active. Returns false if the timeout expires first.
     */
    public boolean waitUntilSettled(Duration timeout) throws InterruptedException {
        long startNanos = System.nanoTime();
        double timeoutSeconds = Math.max(timeout.getSeconds() + timeout.getNano() / 1e9, 0);
        double remainingSeconds = timeoutSeconds;
        do { // in short waits, so that neither close nor an interrupt is delayed
            if (Thread.interrupted()) {
                throw new InterruptedException();
            }
            long model = handle.acquire();
            try {
                double waitSeconds = Math.min(remainingSeconds, SETTLE_POLL_SECONDS);
                if (Native.waitUntilSettled(model, waitSeconds)) {
                    return true;
                }
            } finally {
                handle.release();
            }
            remainingSeconds = timeoutSeconds - (System.nanoTime() - startNanos) / 1e9;
        } while (remainingSeconds > 0);
        return false;
    }

    /**
     * Replaces the mode and the limits, of which 0 means none. They take effect asynchronously, and
     * the strictest among the process's models apply to all of them.
     */
    public void setLimits(Mode mode, double currentLimitAmperes, double powerLimitWatts) {
        long model = handle.acquire();
        try {
            Native.setLimits(model, mode.ordinal(), currentLimitAmperes, powerLimitWatts);
        } finally {
            handle.release();
        }
    }

    /** Overrides the sensors until the next call, asynchronously, for all models of the process. */
    public void supplyConditions(Conditions conditions) {
        handle.supplyConditions(conditions);
    }

    /** Returns the governor's latest decision, which the model applies itself. */
    public Advice getAdvice() {
        return handle.getAdvice();
    }

    /** Returns the state of each compute unit, such as why the NPU is not in use. */
    public List<UnitReport> getUnits() {
        List<UnitReport> units = new ArrayList<>();
        long model = handle.acquire();
        try {
            Native.describeUnits(model, units);
        } finally {
            handle.release();
        }
        return units;
    }

    /** Waits for the calls in progress, and frees the model. It may be called again. */
    @Override
    public void close() {
        handle.close();
    }

    private static OpenArguments prepare(Context context, ModelOptions options) {
        AndroidSupport.setEnvironment(context);
        return new OpenArguments(options, AndroidSupport.getCacheDirectory(context));
    }

    private static void setModelBytes(OpenArguments arguments, ByteBuffer bytes) {
        arguments.modelSize = bytes.remaining();
        arguments.modelBytes = bytes.isDirect()
                ? bytes.slice()
                : ByteBuffer.allocateDirect(bytes.remaining()).put(bytes.duplicate());
    }

    private static List<TensorBuffer> createBuffers(List<TensorInfo> infos) {
        List<TensorBuffer> buffers = new ArrayList<>();
        for (TensorInfo info : infos) {
            buffers.add(new TensorBuffer(info));
        }
        return buffers;
    }

    private static TensorBuffer[] checkBuffers(String name, List<TensorBuffer> buffers,
            List<TensorInfo> infos) {
        TensorBuffer[] array = buffers.toArray(new TensorBuffer[0]);
        boolean isValid = array.length == infos.size();
        for (int i = 0; isValid && i < array.length; i++) {
            isValid = array[i] != null && array[i].info.type.equals(infos.get(i).type);
        }
        if (!isValid) {
            throw new IllegalArgumentException(name + " is " + buffers + "; expected " + infos);
        }
        return array;
    }

    /** Returns the memory for the runtime to write, or null if the shape is dynamic. */
    private static ByteBuffer prepareOutput(TensorBuffer output, TensorInfo info) {
        if (info.isStatic && !Arrays.equals(output.currentShape, info.declaredShape)) {
            output.resize(info.declaredShape);
        }
        ByteBuffer data = output.data;
        if (data.isReadOnly()) {
            throw new IllegalArgumentException(
                    "the buffer for the output \"" + info.name + "\" is read-only");
        }
        return info.isStatic ? data : null;
    }
}
