package dev.decrest;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Locale;

/** The boundary to libdecrest_jni. A handle comes from {@link NativeHandle#acquire}. */
final class Native {
    static {
        System.loadLibrary("decrest_jni");
    }

    private Native() {}

    static native long openModel(OpenArguments arguments, AdviceListener listener);

    static native long openGovernor(OpenArguments arguments, AdviceListener listener);

    static native void close(long handle);

    static native Advice getAdvice(long handle);

    static native void supplyConditions(long handle, Conditions conditions, int isOnMains,
            int hasBattery, int isPowerSaveMode);

    static native void recordInference(long governor, int unit, double durationSeconds);

    static native void describeTensors(long model, List<TensorInfo> inputs,
            List<TensorInfo> outputs);

    static native void describeUnits(long model, List<UnitReport> units);

    static native void run(long model, ByteBuffer[] inputBuffers, long[][] inputShapes,
            ByteBuffer[] outputBuffers, TensorBuffer[] outputs);

    static native void freeMemory(long owner);

    static native boolean waitUntilSettled(long model, double timeoutSeconds);

    static native void setLimits(long model, int mode, double amperes, double watts);

    // Native code calls the methods below through one function, so they all return an Object. Each
    // byte[] is UTF-8 text.

    private static Object createException(byte[] status, byte[] message) {
        String statusName = decode(status).toUpperCase(Locale.ROOT);
        return new DecrestException(DecrestException.Status.valueOf(statusName), decode(message),
                null);
    }

    private static Object createAdvice(int mode, byte[] reason, byte[] constraint, byte[] npuMode,
            double currentLimitAmperes, double peakAmperes, double intervalSeconds,
            double energyJoules, boolean keepsBarriers, boolean isOverLimit,
            boolean isSystemThrottled, boolean isThrottlingObserved) {
        return new Advice(Mode.values()[mode], decode(reason), decode(constraint), decode(npuMode),
                currentLimitAmperes, peakAmperes, intervalSeconds, energyJoules, keepsBarriers,
                isOverLimit, isSystemThrottled, isThrottlingObserved);
    }

    private static Object notifyListener(AdviceListener listener, Advice advice) {
        listener.onAdviceChanged(advice);
        return null;
    }

    private static Object addTensorInfo(List<TensorInfo> list, byte[] name, byte[] type,
            int elementSize, long[] shape, boolean isStatic) {
        return list.add(new TensorInfo(decode(name), decode(type), elementSize, shape, isStatic));
    }

    private static Object addUnitReport(List<UnitReport> list, byte[] name, byte[] provider,
            byte[] lastError, long runCount) {
        return list.add(
                new UnitReport(decode(name), decode(provider), decode(lastError), runCount));
    }

    private static Object registerMemory(ByteBuffer buffer, long owner) {
        NativeMemory.register(buffer, owner);
        return null;
    }

    private static Object assignOutput(TensorBuffer[] outputs, int index, byte[] type,
            long[] shape, ByteBuffer data, boolean isOwned) {
        outputs[index].assignOutput(decode(type), shape, data, isOwned);
        return null;
    }

    private static String decode(byte[] text) {
        return text == null ? null : new String(text, StandardCharsets.UTF_8);
    }
}
