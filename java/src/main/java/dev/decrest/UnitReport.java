package dev.decrest;

/** A snapshot of one compute unit of a model. */
public final class UnitReport {
    /** As in {@link ModelOptions#units}. */
    public final String name;

    /** Its execution provider, or null if the unit is unavailable. */
    public final String provider;

    /** Why it is unavailable or unusable, or its last error; or null. */
    public final String lastError;

    /** The number of times that it has run the model, or a part of it, for the application. */
    public final long runCount;

    UnitReport(String name, String provider, String lastError, long runCount) {
        this.name = name;
        this.provider = provider;
        this.lastError = lastError;
        this.runCount = runCount;
    }

    @Override
    public String toString() {
        return name + ": " + runCount + " runs" + (lastError == null ? "" : "; " + lastError);
    }
}
