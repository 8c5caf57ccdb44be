package dev.decrest;

/** An immutable decision of the governor. */
public final class Advice {
    /** Never {@link Mode#AUTO}. */
    public final Mode mode;

    /** Why that mode was selected, for display. */
    public final String reason;

    /** The constraint that limits performance, for display; or null. */
    public final String constraint;

    /** The value for QNN's run option {@code qnn.htp_perf_mode}. */
    public final String npuMode;

    /** The allowed peak current of inference, or infinity. */
    public final double currentLimitAmperes;

    /** The selected plan's peak current, usually an estimate; NaN without a plan. */
    public final double peakAmperes;

    /** The minimum time between the starts of two inferences, or 0. */
    public final double intervalSeconds;

    /** The measured energy of one inference; NaN until the sensors provide it. */
    public final double energyJoules;

    /** Whether to run the split model, rather than the original, on the NPU. */
    public final boolean keepsBarriers;

    /** No plan meets the current limit or the power limit, so the least demanding was selected. */
    public final boolean isOverLimit;

    /** The state of charge is so low that the system throttles all inference. */
    public final boolean isSystemThrottled;

    /** The system has reported a battery alarm, or limited a cool NPU, in the last 5 minutes. */
    public final boolean isThrottlingObserved;

    Advice(Mode mode, String reason, String constraint, String npuMode, double currentLimitAmperes,
            double peakAmperes, double intervalSeconds, double energyJoules, boolean keepsBarriers,
            boolean isOverLimit, boolean isSystemThrottled, boolean isThrottlingObserved) {
        this.mode = mode;
        this.reason = reason;
        this.constraint = constraint;
        this.npuMode = npuMode;
        this.currentLimitAmperes = currentLimitAmperes;
        this.peakAmperes = peakAmperes;
        this.intervalSeconds = intervalSeconds;
        this.energyJoules = energyJoules;
        this.keepsBarriers = keepsBarriers;
        this.isOverLimit = isOverLimit;
        this.isSystemThrottled = isSystemThrottled;
        this.isThrottlingObserved = isThrottlingObserved;
    }

    @Override
    public String toString() {
        return mode + " (" + reason + "), NPU mode " + npuMode + ", barriers "
                + (keepsBarriers ? "kept" : "bypassed");
    }
}
