package dev.decrest;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import java.util.function.BooleanSupplier;
import org.junit.Before;
import org.junit.Rule;
import org.junit.function.ThrowingRunnable;
import org.junit.rules.Timeout;

/** The base of the test classes. tests/cli/test_java.py writes the models, and runs the tests. */
public abstract class Fixture {
    @Rule
    public final Timeout timeout = Timeout.seconds(60);

    FakeContext context;
    final ModelOptions options = new ModelOptions();

    @Before
    public void setUp() throws IOException {
        context = new FakeContext(Files.createTempDirectory("cache").toFile());
        options.units = List.of("cpu");
        options.sysfsDirectory = Files.createTempDirectory("sys").toFile();
    }

    CompiledModel open(String assetName) {
        return CompiledModel.create(context, assetName, options);
    }

    /** Runs negate.onnx, whose input and output are float32[4]. */
    static void checkNegation(CompiledModel model, float value) {
        List<TensorBuffer> inputs = model.createInputBuffers();
        inputs.get(0).writeFloat(new float[] {value, 1, -2, 3});
        assertArrayEquals(new float[] {-value, -1, 2, -3}, model.run(inputs).get(0).readFloat(), 0);
    }

    static void waitUntil(BooleanSupplier condition) throws InterruptedException {
        while (!condition.getAsBoolean()) {
            Thread.sleep(2);
        }
    }

    static <T extends Throwable> T assertFails(Class<T> type, String expectedText,
            ThrowingRunnable action) {
        T error = assertThrows(type, action);
        assertTrue(error.getMessage(), error.getMessage().contains(expectedText));
        return error;
    }

    static void assertFails(DecrestException.Status status, String expectedText,
            ThrowingRunnable action) {
        assertEquals(status, assertFails(DecrestException.class, expectedText, action).getStatus());
    }
}
