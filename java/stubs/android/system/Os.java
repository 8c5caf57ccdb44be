package android.system;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

public final class Os {
    private static final Map<String, String> environment = new ConcurrentHashMap<>();

    public static String getenv(String name) {
        return environment.get(name);
    }

    public static void setenv(String name, String value, boolean overwrite) throws ErrnoException {
        environment.merge(name, value, (oldValue, newValue) -> overwrite ? newValue : oldValue);
    }
}
