package dev.decrest;

import java.nio.ByteBuffer;

/** Observes the real ONNX Runtime's Run function, through ort_spy.c. */
final class OrtSpy {
    static {
        System.loadLibrary("onnxruntime");
    }

    private OrtSpy() {}

    /** Whether the first input of this thread's latest run was at the address of the buffer. */
    static native boolean hasRead(ByteBuffer buffer);

    /** The same for the first output. */
    static native boolean hasWritten(ByteBuffer buffer);

    /** Blocks all runs inside native code, until the same thread unblocks them. */
    static native void setBlocking(boolean shouldBlock);

    static native boolean hasBlockedRuns(int count);
}
