package dev.decrest;

/** The governor's trade-off between speed and energy. */
public enum Mode {
    // In the order of decrest_mode.
    /** Selected from the state of charge and the temperatures. */
    AUTO,
    /** The fastest placement. */
    PERFORMANCE,
    /** Prefers the NPU, at a reduced clock frequency. */
    BALANCED,
    /** The placement with the least energy, at a low clock frequency. */
    SAVER
}
