package dev.decrest;

/** A kind of processor. */
public enum ComputeUnit {
    // In the order of decrest_unit_kind.
    CPU,
    GPU,
    NPU
}
