package dev.decrest;

import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.Test;

/**
 * A library that is loaded from inside an APK has a path that is no file. Deleting the loaded
 * libraries has the same effect, so this test needs its own process.
 */
public final class PackagedLibraryTest extends Fixture {
    @Test
    public void runsWhenTheLibrariesHaveNoFiles() throws Exception {
        for (Class<?> owner : new Class<?>[] {Native.class, OrtSpy.class}) {
            Class.forName(owner.getName());
        }
        Path directory = Path.of(System.getProperty("java.library.path"));
        Files.delete(directory.resolve("libdecrest_jni.so"));
        Files.delete(directory.resolve("libonnxruntime.so"));
        try (CompiledModel model = open("negate.onnx")) {
            checkNegation(model, 5);
        }
    }
}
