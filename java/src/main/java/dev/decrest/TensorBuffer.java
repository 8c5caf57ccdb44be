package dev.decrest;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/**
 * A dense, row-major tensor in a direct buffer. It is garbage-collected, and stays valid after its
 * model is closed. Several runs may read it at once; otherwise use it on one thread at a time.
 */
public final class TensorBuffer {
    private static final int MAX_RANK = 8; // DECREST_MAX_RANK

    /** The input or output for which it was created. */
    public final TensorInfo info;

    // Neither is modified in place. The capacity of `data` is the tensor's size.
    long[] currentShape;
    ByteBuffer data;

    private ByteBuffer storage = ByteBuffer.allocateDirect(0); // `data` is a prefix of it

    /** Each dynamic dimension starts as 0. */
    TensorBuffer(TensorInfo info) {
        this.info = info;
        resize(Arrays.stream(info.declaredShape).map(size -> Math.max(size, 0)).toArray());
    }

    public long[] getShape() {
        return currentShape.clone();
    }

    /** Sets the shape of a dynamic input. The contents are lost if the memory has to grow. */
    public TensorBuffer resize(long... shape) {
        long[] newShape = shape.clone();
        int size = computeSize(newShape);
        setStorage(size <= storage.capacity() ? storage : ByteBuffer.allocateDirect(size),
                newShape);
        return this;
    }

    /**
     * Replaces the memory with that of a direct buffer, from its position, without copying. It must
     * hold the current shape, and be aligned to the element size. A run replaces the memory of an
     * output whose shape is not static.
     */
    public TensorBuffer wrap(ByteBuffer buffer) {
        if (!buffer.isDirect()) {
            throw new IllegalArgumentException(
                    info.name + ": the buffer is not direct; use ByteBuffer.allocateDirect");
        }
        if (buffer.remaining() < data.capacity()) {
            throw new IllegalArgumentException(info.name + ": the buffer has " + buffer.remaining()
                    + " bytes remaining; expected at least " + data.capacity());
        }
        setStorage(buffer.slice(), currentShape);
        return this;
    }

    /**
     * Returns a new view of the memory, in native byte order. Get it again after a resize, and
     * after each run for an output whose shape is not static.
     */
    public ByteBuffer getByteBuffer() {
        return data.duplicate().order(ByteOrder.nativeOrder());
    }

    /** Copies all elements into a float32 tensor. */
    public void writeFloat(float[] values) {
        getViewForWrite("float32", values.length).asFloatBuffer().put(values);
    }

    /** Copies all elements into an int32 tensor. */
    public void writeInt(int[] values) {
        getViewForWrite("int32", values.length).asIntBuffer().put(values);
    }

    /** Copies all elements into an int64 tensor. */
    public void writeLong(long[] values) {
        getViewForWrite("int64", values.length).asLongBuffer().put(values);
    }

    /** Returns a copy of a float32 tensor. */
    public float[] readFloat() {
        float[] values = new float[getElementCount()];
        getView("float32").asFloatBuffer().get(values);
        return values;
    }

    /** Returns a copy of an int32 tensor. */
    public int[] readInt() {
        int[] values = new int[getElementCount()];
        getView("int32").asIntBuffer().get(values);
        return values;
    }

    /** Returns a copy of an int64 tensor. */
    public long[] readLong() {
        long[] values = new long[getElementCount()];
        getView("int64").asLongBuffer().get(values);
        return values;
    }

    public int getElementCount() {
        return data.capacity() / info.elementSize;
    }

    @Override
    public String toString() {
        return info.name + ": " + info.type + Arrays.toString(currentShape);
    }

    /** {@code source} is null if the output is empty. Unless it is owned, it must be copied. */
    void assignOutput(String type, long[] shape, ByteBuffer source, boolean isOwned) {
        if (!type.equals(info.type)) {
            throw new DecrestException(DecrestException.Status.BAD_INPUT, "the output \""
                    + info.name + "\" has the type " + type + "; expected " + info.type, null);
        }
        // A copy needs new memory: the present one may be an input that a later output passes on.
        setStorage(isOwned ? source : copyBuffer(source), shape);
    }

    private static ByteBuffer copyBuffer(ByteBuffer source) {
        ByteBuffer copy = ByteBuffer.allocateDirect(source == null ? 0 : source.capacity());
        if (source != null) {
            copy.duplicate().put(source);
        }
        return copy;
    }

    private void setStorage(ByteBuffer newStorage, long[] shape) {
        ByteBuffer prefix = newStorage.duplicate();
        prefix.limit(computeSize(shape));
        storage = newStorage;
        data = prefix.slice();
        currentShape = shape;
    }

    private int computeSize(long[] shape) {
        double size = info.elementSize;
        for (long dimension : shape) {
            size *= dimension < 0 ? Double.NaN : dimension;
        }
        if (shape.length > MAX_RANK || !(size <= Integer.MAX_VALUE)) {
            throw new IllegalArgumentException(info.name + ": the shape is "
                    + Arrays.toString(shape) + "; expected at most " + MAX_RANK
                    + " dimensions, none negative, and less than 2 GiB");
        }
        return (int) size;
    }

    private ByteBuffer getView(String type) {
        if (!type.equals(info.type)) {
            throw new IllegalArgumentException(
                    info.name + " has the type " + info.type + ", not " + type);
        }
        return getByteBuffer();
    }

    private ByteBuffer getViewForWrite(String type, int valueCount) {
        ByteBuffer view = getView(type);
        if (valueCount != getElementCount()) {
            throw new IllegalArgumentException(this + " has " + getElementCount()
                    + " elements, but the array has " + valueCount
                    + (info.isStatic ? "" : "; call resize first"));
        }
        return view;
    }
}
