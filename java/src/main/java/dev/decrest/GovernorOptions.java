package dev.decrest;

import java.io.File;

/**
 * The options of a {@link Governor}. They are read once, at its creation. 0 or null selects a
 * field's default.
 */
public class GovernorOptions {
    /** Any mode but {@link Mode#AUTO} is pinned. Limits still apply. */
    public Mode mode = Mode.AUTO;

    /** The frame rate to sustain; default none. */
    public double rateHz;

    /** The maximum latency of one inference; default {@code 1 / rateHz}. */
    public double deadlineSeconds;

    /** The maximum peak current of inference; default none. */
    public double currentLimitAmperes;

    /** The maximum mean power of the units in use; default none. */
    public double powerLimitWatts;

    /** {@link Mode#PERFORMANCE} applies above this state of charge; default 60. */
    public double performancePercent;

    /** {@link Mode#SAVER} applies at or below this state of charge; default 20. */
    public double saverPercent;

    /** A unit this hot selects the next slower mode; default 70. */
    public double hotCelsius;

    /** The description of this device model. Without one, the battery's limit is unknown. */
    public File deviceFile;

    /** A directory to read instead of /sys and of all other native sensors, for tests. */
    public File sysfsDirectory;

    /** Starts no {@link BatteryFeed}. Set it if you call {@code supplyConditions} yourself. */
    public boolean isBatteryFeedDisabled;

    public AdviceListener listener;
}
