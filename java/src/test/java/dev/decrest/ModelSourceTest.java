package dev.decrest;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import android.system.Os;
import dev.decrest.DecrestException.Status;
import java.io.File;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.Test;

public final class ModelSourceTest extends Fixture {
    @Test
    public void opensUncompressedAndCompressedAssets() {
        for (boolean isCompressed : new boolean[] {false, true}) {
            context.assets.isCompressed = isCompressed;
            try (CompiledModel model = open("negate.onnx")) {
                assertEquals(0, context.assets.openDescriptorCount);
                checkNegation(model, 5);
            }
        }
    }

    @Test
    public void opensFileWithAndWithoutContext() {
        try (CompiledModel first = CompiledModel.create(context, new File("negate.onnx"));
                CompiledModel second = CompiledModel.create(new File("negate.onnx"), options)) {
            checkNegation(first, 5);
            checkNegation(second, 6);
        }
    }

    @Test
    public void opensRemainingBytesOfHeapAndDirectBuffers() throws Exception {
        byte[] bytes = Files.readAllBytes(Path.of("negate.onnx"));
        for (ByteBuffer buffer : List.of(ByteBuffer.allocate(999),
                ByteBuffer.allocateDirect(999))) {
            buffer.position(7).put(bytes).flip().position(7);
            try (CompiledModel model = CompiledModel.create(context, buffer, options)) {
                assertEquals(7, buffer.position());
                checkNegation(model, 5);
            }
        }
    }

    @Test
    public void usesTheAppsCacheAndLibraryDirectories() throws Exception {
        File cacheDirectory = new File(context.getCacheDir(), "decrest");
        options.units = List.of("cpu", "second=cpu"); // one unit needs no cache
        options.isCacheDisabled = true;
        open("negate.onnx").close();
        assertFalse(cacheDirectory.exists());
        options.isCacheDisabled = false;
        try (CompiledModel model = open("negate.onnx")) {
            checkNegation(model, 5);
            assertTrue(model.waitUntilSettled(Duration.ofSeconds(30)));
        }
        assertTrue(cacheDirectory.isDirectory());
        assertEquals(context.getApplicationInfo().nativeLibraryDir, Os.getenv("ADSP_LIBRARY_PATH"));
        assertEquals("1", Os.getenv("ORT_DISABLE_TELEMETRY"));
    }

    @Test
    public void reportsUnusableModels() {
        assertFails(Status.IO, "absent.onnx: cannot read this asset", () -> open("absent.onnx"));
        assertFails(Status.BAD_INPUT, "corrupt.onnx", () -> open("corrupt.onnx"));
        assertFails(Status.BAD_INPUT, "only numeric tensors", () -> open("strings.onnx"));
        assertFails(Status.BAD_INPUT, "empty",
                () -> CompiledModel.create(context, ByteBuffer.allocate(0), options));
        assertEquals(0, context.assets.openDescriptorCount);
        assertTrue(context.receivers.isEmpty());
    }

    @Test
    public void reportsInvalidOptionsByTheirJavaNames() {
        options.rateHz = -1;
        assertFails(Status.BAD_ARGUMENT, "options.rateHz", () -> open("negate.onnx"));
        options.rateHz = 0;
        options.unitOptions = List.of("cpu.threads=1", "cpu.thread=1");
        assertFails(Status.BAD_ARGUMENT, "options.unitOptions", () -> open("negate.onnx"));
        options.unitOptions = null;
        options.sessionOptions = List.of("no value");
        assertFails(Status.BAD_ARGUMENT, "options.sessionOptions", () -> open("negate.onnx"));
        options.sessionOptions = null;
        options.fallbackFile = new File("negate.onnx");
        assertFails(Status.BAD_ARGUMENT, "options.fallbackFile", () -> open("negate.onnx"));
        options.unitOptions = List.of("");
        assertFails(IllegalArgumentException.class, "options.unitOptions",
                () -> open("negate.onnx"));
    }

    @Test
    public void passesTextOutsideTheBasicMultilingualPlane() {
        String name = "caf\u00e9\ud83d\udd0b";
        options.units = List.of(name);
        assertFails(Status.BAD_ARGUMENT, name, () -> open("negate.onnx"));
    }
}
