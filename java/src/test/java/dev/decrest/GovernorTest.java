package dev.decrest;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertTrue;

import dev.decrest.DecrestException.Status;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.Test;

/** The governor, alone and inside a model, and the battery feed. */
public final class GovernorTest extends Fixture {
    @Test
    public void modelFollowsTheBatteryAndItsLimits() throws Exception {
        AtomicReference<Advice> reportedAdvice = new AtomicReference<>();
        options.listener = reportedAdvice::set;
        context.setBatteryPercent(40);
        try (CompiledModel model = open("negate.onnx")) {
            waitUntil(() -> model.getAdvice().mode == Mode.BALANCED);
            context.setBatteryPercent(12);
            waitUntil(() -> reportedAdvice.get() != null
                    && reportedAdvice.get().mode == Mode.SAVER);
            assertTrue(model.getAdvice().reason.contains("12%"));
            model.setLimits(Mode.PERFORMANCE, 0.5, 0);
            waitUntil(() -> model.getAdvice().mode == Mode.PERFORMANCE);
            assertEquals(0.5, model.getAdvice().currentLimitAmperes, 0);
            assertFails(Status.BAD_ARGUMENT, "-1", () -> model.setLimits(Mode.AUTO, -1, 0));
        }
    }

    @Test
    public void governorFollowsTheBatteryAndTheBatterySaver() throws Exception {
        context.setBatteryPercent(90);
        try (Governor governor = Governor.create(context, options)) {
            waitUntil(() -> governor.getAdvice().reason.contains("90%"));
            assertEquals("burst", governor.getAdvice().npuMode);
            assertFalse(governor.getAdvice().keepsBarriers);
            context.setPowerSaveMode(true);
            waitUntil(() -> governor.getAdvice().mode == Mode.SAVER);
            assertEquals("power_saver", governor.getAdvice().npuMode);
            context.setBatteryPercent(4);
            waitUntil(() -> governor.getAdvice().isSystemThrottled);
            assertTrue(governor.getAdvice().keepsBarriers);
        }
    }

    @Test
    public void suppliedConditionsReplaceTheFeed() throws Exception {
        options.isBatteryFeedDisabled = true;
        options.saverPercent = 35;
        options.currentLimitAmperes = 0.1;
        try (Governor governor = Governor.create(context, options)) {
            assertTrue(governor.getAdvice().isOverLimit);
            assertTrue(context.receivers.isEmpty());
            Conditions conditions = new Conditions();
            conditions.isOnMains = false;
            conditions.batteryPercent = 30;
            governor.supplyConditions(conditions);
            waitUntil(() -> governor.getAdvice().mode == Mode.SAVER);
            conditions.isOnMains = true;
            governor.supplyConditions(conditions);
            waitUntil(() -> governor.getAdvice().mode == Mode.PERFORMANCE);
            governor.recordInference(ComputeUnit.CPU, Duration.ofMillis(20));
            waitUntil(() -> governor.getAdvice().peakAmperes == 2.5); // assumed for a CPU
        }
    }

    @Test
    public void governorReadsTheKernelsThrottlingAndAnAsset() throws Exception {
        Path device = options.sysfsDirectory.toPath().resolve("class/thermal/cooling_device0");
        Files.createDirectories(device);
        Files.writeString(device.resolve("type"), "cdsp\n");
        Files.writeString(device.resolve("cur_state"), "2\n");
        try (Governor governor = Governor.create(context, "split.onnx", options)) {
            Advice advice = governor.getAdvice();
            assertTrue(advice.isThrottlingObserved && advice.keepsBarriers);
            assertEquals(1.25, advice.peakAmperes, 1e-9);
            assertEquals(0, context.getCacheDir().list().length);
        }
        assertFails(Status.IO, "absent.onnx",
                () -> Governor.create(new File("absent.onnx"), options));
    }

    private Conditions readFeed(Map<String, Object> extras) {
        List<Conditions> updates = new ArrayList<>();
        context.setBattery(extras);
        BatteryFeed.start(context, updates::add).close();
        context.setPowerSaveMode(false);
        assertEquals(1, updates.size());
        return updates.get(0);
    }

    @Test
    public void feedConvertsUnits() {
        Conditions conditions = readFeed(
                Map.of("level", 51, "scale", 255, "voltage", 3712, "temperature", -55));
        assertEquals(20, conditions.batteryPercent, 1e-9);
        assertEquals(3.712, conditions.batteryVolts, 1e-9);
        assertEquals(-5.5, conditions.batteryCelsius, 1e-9);
        assertEquals(Double.NaN, conditions.batteryDrawWatts, 0);
    }

    @Test
    public void feedLeavesImplausibleValuesUnknown() {
        Conditions conditions = readFeed(Map.of("level", -1, "scale", 100, "voltage", 4));
        assertEquals(Double.NaN, conditions.batteryPercent, 0);
        assertEquals(Double.NaN, conditions.batteryVolts, 0);
        assertEquals(Double.NaN, conditions.batteryCelsius, 0);
        assertEquals(Double.NaN, readFeed(Map.of("level", 0, "scale", 0)).batteryPercent, 0);
        assertEquals(Double.NaN, readFeed(Map.of("present", false, "level", 0)).batteryPercent, 0);
    }

    @Test
    public void feedReportsMainsUnlessTheBatteryDrains() {
        BatteryFeed.start(context, conditions -> assertNull(conditions.isOnMains)).close();
        assertTrue(readFeed(Map.of("plugged", 2, "status", 2)).isOnMains);
        assertFalse(readFeed(Map.of("plugged", 2, "status", 3)).isOnMains);
        assertFalse(readFeed(Map.of("plugged", 0, "status", 4)).isOnMains);
    }
}
