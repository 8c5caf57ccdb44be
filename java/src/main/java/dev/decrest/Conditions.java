package dev.decrest;

/** Values that override the sensors' readings. NaN and null mean unknown. */
public final class Conditions {
    /** External power is connected, and the battery is not draining. */
    public Boolean isOnMains;

    public Boolean hasBattery;

    /** The system's battery saver is on. */
    public Boolean isPowerSaveMode;

    /** The state of charge, 0 to 100. */
    public double batteryPercent = Double.NaN;

    public double batteryVolts = Double.NaN;

    public double batteryCelsius = Double.NaN;

    /** The discharge power of the whole device; negative while charging. */
    public double batteryDrawWatts = Double.NaN;

    /** Android's scale: 0 is no throttling, and 1 is severe throttling. */
    public double thermalHeadroom = Double.NaN;
}
