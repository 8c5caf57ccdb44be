package dev.decrest;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import dev.decrest.DecrestException.Status;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import java.util.List;
import java.util.stream.LongStream;
import org.junit.Test;

public final class InferenceTest extends Fixture {
    @Test
    public void describesTensorsAndUnits() {
        try (CompiledModel model = open("dynamic.onnx")) {
            assertEquals("[x: int64[-1, 2]]", model.getInputs().toString());
            assertEquals("[y: int64[-1, 2]]", model.getOutputs().toString());
            assertFalse(model.getInputs().get(0).isStatic);
            assertEquals("CPUExecutionProvider", model.getUnits().get(0).provider);
        }
    }

    @Test
    public void onnxRuntimeReadsAndWritesTheJavaBuffers() {
        try (CompiledModel model = open("negate.onnx")) {
            for (int i = 0; i < 3; i++) {
                List<TensorBuffer> inputs = model.createInputBuffers();
                List<TensorBuffer> outputs = model.createOutputBuffers();
                ByteBuffer input = inputs.get(0).getByteBuffer().putFloat(0, i + 1);
                ByteBuffer output = outputs.get(0).getByteBuffer();
                model.run(inputs, outputs);
                assertTrue(OrtSpy.hasRead(input) && OrtSpy.hasWritten(output));
                assertFalse(OrtSpy.hasRead(output) || OrtSpy.hasWritten(input));
                assertEquals(-i - 1, output.getFloat(0), 0);
            }
            assertEquals(3, model.getUnits().get(0).runCount);
        }
    }

    @Test
    public void wrappedBuffersAreNotCopied() {
        ByteBuffer memory = ByteBuffer.allocateDirect(32).order(ByteOrder.nativeOrder());
        memory.putFloat(0, 9);
        try (CompiledModel model = open("negate.onnx")) {
            TensorBuffer input = model.createInputBuffers().get(0).wrap(memory.asReadOnlyBuffer());
            TensorBuffer output = model.createOutputBuffers().get(0).wrap(memory.position(16));
            model.run(List.of(input), List.of(output));
            assertTrue(OrtSpy.hasWritten(memory.slice()) && OrtSpy.hasRead(memory));
            assertEquals(-9, memory.getFloat(16), 0);
        }
    }

    @Test
    public void dynamicShapesGrowShrinkAndFeedBack() {
        try (CompiledModel model = open("dynamic.onnx")) {
            List<TensorBuffer> inputs = model.createInputBuffers();
            List<TensorBuffer> outputs = model.createOutputBuffers();
            for (int rowCount : new int[] {0, 3, 1000, 1, 0, 2}) {
                long[] values = LongStream.range(0, 2 * rowCount).toArray();
                inputs.get(0).resize(rowCount, 2).writeLong(values);
                model.run(inputs, outputs);
                assertTrue(rowCount == 0 || OrtSpy.hasRead(inputs.get(0).getByteBuffer()));
                assertTrue(rowCount == 0 || OrtSpy.hasWritten(outputs.get(0).getByteBuffer()));
                model.run(outputs, outputs);
                assertArrayEquals(new long[] {rowCount, 2}, outputs.get(0).getShape());
                assertArrayEquals(values, outputs.get(0).readLong());
            }
        }
    }

    @Test
    public void dynamicOutputsAreFreedUnlessAViewRemains() throws Exception {
        System.gc();
        try (CompiledModel model = open("dynamic.onnx")) {
            List<TensorBuffer> inputs = model.createInputBuffers();
            ByteBuffer input = inputs.get(0).resize(1 << 19, 2).getByteBuffer(); // 8 MiB
            input.putLong(0, 7);
            LongBuffer firstOutput = model.run(inputs).get(0).getByteBuffer().asLongBuffer();
            input.putLong(0, 8);
            for (int i = 0; i < 40; i++) {
                model.run(inputs);
            }
            waitUntil(() -> NativeMemory.getAllocationCount() <= 18);
            assertEquals(-7, firstOutput.get(0));
        }
    }

    @Test
    public void outputThatIsAnInputIsCopied() {
        try (CompiledModel model = open("passthrough.onnx")) {
            List<TensorBuffer> inputs = model.createInputBuffers();
            inputs.get(0).resize(2).writeInt(new int[] {1, 2});
            TensorBuffer output = model.run(inputs).get(0);
            inputs.get(0).writeInt(new int[] {3, 4});
            assertArrayEquals(new int[] {1, 2}, output.readInt());
        }
    }

    @Test
    public void outputsThatAreInputsMaySwapTheirBuffers() {
        try (CompiledModel model = open("passthrough_pair.onnx")) {
            List<TensorBuffer> buffers = model.createInputBuffers();
            buffers.get(0).resize(1).writeInt(new int[] {1});
            buffers.get(1).resize(1).writeInt(new int[] {2});
            model.run(buffers, List.of(buffers.get(1), buffers.get(0)));
            assertArrayEquals(new int[] {2}, buffers.get(0).readInt());
            assertArrayEquals(new int[] {1}, buffers.get(1).readInt());
        }
    }

    @Test
    public void staticOutputMayBeItsOwnInput() {
        try (CompiledModel model = open("negate.onnx")) {
            List<TensorBuffer> buffers = model.createInputBuffers();
            buffers.get(0).writeFloat(new float[] {1, 2, 3, 4});
            model.run(buffers, buffers);
            assertArrayEquals(new float[] {-1, -2, -3, -4}, buffers.get(0).readFloat(), 0);
        }
    }

    @Test
    public void runsMoreTensorsThanJniHasLocalReferences() {
        try (CompiledModel model = open("wide.onnx")) {
            List<TensorBuffer> inputs = model.createInputBuffers();
            assertEquals(100, inputs.size());
            for (int i = 0; i < inputs.size(); i++) {
                inputs.get(i).resize(1).writeInt(new int[] {i});
            }
            List<TensorBuffer> outputs = model.run(inputs);
            for (int i = 0; i < inputs.size(); i++) {
                assertArrayEquals(new int[] {-i}, outputs.get(i).readInt());
            }
        }
    }

    @Test
    public void rejectsInvalidBuffersAndStillRuns() {
        Class<IllegalArgumentException> invalid = IllegalArgumentException.class;
        try (CompiledModel model = open("negate.onnx");
                CompiledModel other = open("dynamic.onnx")) {
            List<TensorBuffer> inputs = model.createInputBuffers();
            TensorBuffer input = inputs.get(0);
            assertFails(invalid, "expected [x: float32[4]]", () -> model.run(List.of()));
            assertFails(invalid, "int64", () -> model.run(other.createInputBuffers()));
            assertFails(invalid, "4 elements", () -> input.writeFloat(new float[3]));
            assertFails(invalid, "not int64", input::readLong);
            assertFails(invalid, "not direct", () -> input.wrap(ByteBuffer.allocate(16)));
            assertFails(invalid, "at least 16", () -> input.wrap(ByteBuffer.allocateDirect(15)));
            assertFails(invalid, "negative", () -> input.resize(-2, -2));
            assertFails(invalid, "2 GiB", () -> input.resize(1L << 32, 1L << 32));
            assertFails(invalid, "8 dimensions", () -> input.resize(new long[9]));
            input.wrap(ByteBuffer.allocateDirect(16).asReadOnlyBuffer());
            assertFails(invalid, "read-only", () -> model.run(inputs, inputs));
            input.wrap(ByteBuffer.allocateDirect(17).position(1));
            assertFails(Status.BAD_ARGUMENT, "align", () -> model.run(inputs));
            input.resize(5);
            assertFails(Status.BAD_ARGUMENT, "\"x\"", () -> model.run(inputs));
            checkNegation(model, 5);
        }
    }
}
