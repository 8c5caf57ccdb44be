package android.content;

public abstract class Intent {
    public static final String ACTION_BATTERY_CHANGED = "android.intent.action.BATTERY_CHANGED";

    public abstract String getAction();

    public abstract boolean getBooleanExtra(String name, boolean defaultValue);

    public abstract int getIntExtra(String name, int defaultValue);
}
