package dev.decrest;

import java.util.Arrays;

/** An input or output, as the model declares it. */
public final class TensorInfo {
    public final String name;

    /** The element type, such as "float32", "uint8" or "int64". */
    public final String type;

    /** In bytes. */
    public final int elementSize;

    /** Whether the model declares the rank and every dimension. */
    public final boolean isStatic;

    final long[] declaredShape;

    TensorInfo(String name, String type, int elementSize, long[] shape, boolean isStatic) {
        if (Arrays.asList("string", "sequence", "map", "unknown").contains(type)) {
            throw new DecrestException(DecrestException.Status.BAD_INPUT, "the tensor \"" + name
                    + "\" has the type " + type + "; the Java API supports only numeric tensors",
                    null);
        }
        this.name = name;
        this.type = type;
        this.elementSize = elementSize;
        this.declaredShape = shape;
        this.isStatic = isStatic;
    }

    /** Returns the dimensions, with -1 for a dynamic one; none if the rank is not declared. */
    public long[] getShape() {
        return declaredShape.clone();
    }

    @Override
    public String toString() {
        return name + ": " + type + Arrays.toString(declaredShape);
    }
}
