/* The governor inside a runtime, with a fake sysfs tree. Two of the tests run a split model (one
 * with barriers: nodes that pause the NPU to lower its peak current) on the NPU emulator. */
#include "runtime_fixture.h"

#include "base/output.h"
#include "onnx/barrier_insert.h"
#include "onnx/metadata.h"
#include "ort/locate.h"

/* The device throttles below onset_v + onset_v_per_a * peak current. */
#define DEVICE_DESCRIPTION "format = 1\nonset_v = 2.99\nonset_v_per_a = 0.147\n"

/* An existing file is replaced atomically, since the governor may be reading it. */
static void write_battery_attribute(fixture *f, const char *name, const char *value)
{
    const char *path = dc_format(f->pool, "sys/class/power_supply/battery/%s", name);
    if (dc_path_exists(path))
        assert_ok(f, dc_write_temporary_file(f->pool, path, dc_str_from_cstr(value), &f->err));
    else
        write_test_file(f, path, dc_str_from_cstr(value));
}

static void set_battery_state(fixture *f, int percent, double voltage_v)
{
    write_battery_attribute(f, "type", "Battery\n");
    write_battery_attribute(f, "status", "Discharging\n");
    write_battery_attribute(f, "internal_resistance", "100000\n");
    write_battery_attribute(f, "current_now", "-100000\n");
    write_battery_attribute(f, "voltage_now", dc_format(f->pool, "%.0f\n", voltage_v * 1e6));
    write_battery_attribute(f, "capacity", dc_format(f->pool, "%d\n", percent));
}

/* Its metadata gives peaks of 3.12 A without its barrier ("fused") and 1.94 A with it ("split").
 * `peak_origin` is "measured" or "estimated". Returns its path. */
static const char *write_split_model(fixture *f, const char *peak_origin)
{
    const dc_model *model = open_model(f, STATIC_MODEL);
    dc_barrier_spec barrier = {.tensor = dc_map_get(&model->tensor_ids, dc_str_from_cstr("b")),
                               .type = {.element = DC_FLOAT32, .rank = 2, .dims = {1, ROW_WIDTH}}};
    assert_ok(f, dc_barriers_insert(f->pool, model, &barrier, 1, &model, &f->err));
    const char *entries[][2] = {{"format", "2"},          {"barriers", "b"},
                                {"fused.peak_a", "3.12"}, {"fused.origin", peak_origin},
                                {"split.peak_a", "1.94"}, {"split.origin", peak_origin}};
    dc_model_editor editor = dc_editor_create(f->pool, model);
    for (size_t i = 0; i < DC_ARRAY_SIZE(entries); i++)
        dc_metadata_add(&editor, entries[i][0], dc_str_from_cstr(entries[i][1]));
    assert_ok(f, dc_editor_build_model(&editor, &model, &f->err));
    return write_test_file(f, "split.onnx", serialize_model(f, model));
}

static void record_mode(void *mode_mask, const decrest_advice *advice)
{
    atomic_fetch_or((atomic_uint *)mode_mask, 1u << advice->mode);
}

/* Each mode that on_change reports is added to *mode_mask. */
static runtime_harness *open_split_model(fixture *f, const char *peak_origin,
                                         atomic_uint *mode_mask)
{
    const char *plugin_path;
    if (dc_locate_library(f->pool, DC_QNN_PLUGIN, &plugin_path, &f->err) == DECREST_MISSING) {
        print_message("%s\n", f->err.message);
        skip();
    }
    const decrest_runtime_options options = {
        .units = STRINGS("npu"),
        .in_flight = 4,
        .governor = {.device_path = write_test_file(f, "phone.device", BYTES(DEVICE_DESCRIPTION)),
                     .sysfs = "sys",
                     .on_change = record_mode,
                     .context = mode_mask},
    };
    const decrest_source source = {.path = write_split_model(f, peak_origin)};
    runtime_harness *harness = open_runtime_from_source(f, &source, options);
    harness->tolerance = 0.02;
    return harness;
}

/* It frees the report at once, unlike get_report(), since it is called in a loop. */
static bool is_split_model_active(runtime_harness *harness)
{
    fixture *f = harness->f;
    decrest_runtime_report *report;
    assert_ok(f, decrest_inspect(harness->runtime, &report, &f->err));
    bool has_barriers = report->plan->has_barriers;
    decrest_free(report);
    return has_barriers;
}

/* Streams frames until the runtime has reached the given state, and returns its advice. */
static decrest_advice stream_until_state(runtime_harness *harness, decrest_mode mode,
                                         bool has_barriers)
{
    double deadline_s = dc_now_s() + TIMEOUT_S;
    while (decrest_runtime_advice(harness->runtime, NULL).mode != mode ||
           is_split_model_active(harness) != has_barriers) {
        assert_less_than(dc_now_s(), deadline_s);
        stream_frames(harness, 20);
    }
    stream_frames(harness, 20);
    assert_string_equal(harness->last_placement, "npu");
    return decrest_runtime_advice(harness->runtime, NULL);
}

static void test_mode_and_model_variant_track_battery_under_load(void **state)
{
    fixture *f = *state;
    static atomic_uint mode_mask;
    set_battery_state(f, 90, 4.2);
    runtime_harness *harness = open_split_model(f, "measured", &mode_mask);
    decrest_advice advice = stream_until_state(harness, DECREST_PERFORMANCE, false);
    assert_greater_than(advice.current_limit_a, 3.12);

    set_battery_state(f, 10, 3.3);
    advice = stream_until_state(harness, DECREST_SAVER, true);
    assert_true(advice.keeps_barriers);
    assert_less_than(advice.current_limit_a, 1.94);
    assert_at_most(advice.peak_a, advice.current_limit_a);
    assert_string_not_equal(advice.npu_mode, "burst");

    write_battery_attribute(f, "status", "Charging\n");
    advice = stream_until_state(harness, DECREST_PERFORMANCE, false);
    assert_at_least(advice.current_limit_a, INFINITY);
    assert_int_equal(get_report(harness)->served, harness->submitted_count);
    assert_int_equal(get_report(harness)->units[CPU_INDEX].runs, 0);
    close_runtime(harness);
    assert_int_equal(mode_mask, 1u << DECREST_PERFORMANCE | 1u << DECREST_SAVER);
}

static void test_barriers_are_required_on_battery_with_estimated_peaks(void **state)
{
    fixture *f = *state;
    static atomic_uint mode_mask;
    set_battery_state(f, 90, 4); /* the limit is within the interval of the original's peak */
    runtime_harness *harness = open_split_model(f, "estimated", &mode_mask);
    assert_true(is_split_model_active(harness));
    assert_ok(f, decrest_settle(harness->runtime, TIMEOUT_S, &f->err));
    assert_contains(stream_until_state(harness, DECREST_PERFORMANCE, true).restraint, "limit");
}

static runtime_harness *open_runtime_without_sensors(fixture *f, decrest_runtime_options options)
{
    write_test_file(f, "sys/empty", BYTES(""));
    options.governor.sysfs = "sys";
    return open_runtime(f, STATIC_MODEL, options);
}

static void test_application_overrides_conditions_and_mode(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime_without_sensors(f, OPTIONS(.units = STRINGS("cpu")));
    decrest_runtime *runtime = harness->runtime;
    decrest_conditions overrides = decrest_conditions_unknown(), observed_conditions;
    overrides.has_battery = DECREST_YES;
    overrides.on_mains = DECREST_NO;
    overrides.battery.percent = 40;
    decrest_supply_conditions(runtime, &overrides);
    assert_ok(f, decrest_settle(runtime, TIMEOUT_S, &f->err));
    assert_int_equal(decrest_runtime_advice(runtime, &observed_conditions).mode, DECREST_BALANCED);
    assert_near(observed_conditions.battery.percent, 40, 0);

    assert_ok(f, decrest_govern(runtime, DECREST_SAVER, 0, 0, &f->err));
    assert_ok(f, decrest_settle(runtime, TIMEOUT_S, &f->err));
    assert_int_equal(decrest_runtime_advice(runtime, NULL).mode, DECREST_SAVER);
    assert_fails(f, decrest_govern(runtime, DECREST_AUTO, -1, 0, &f->err), DECREST_BAD_ARGUMENT,
                 "limits");
    run_frame(harness);
}

/* With no sensor, the CPU is assumed to draw 6 W, so 0.6 W allows a duty cycle of 10%. */
static void test_power_limit_paces_requests(void **state)
{
    fixture *f = *state;
    runtime_harness *harness = open_runtime_without_sensors(
        f, OPTIONS(.units = STRINGS("cpu"), .in_flight = 4, .governor.power_limit_w = 0.6));
    harness->delays_us[CPU_INDEX] = 2000;
    stream_frames(harness, 8);
    assert_ok(f, decrest_settle(harness->runtime, TIMEOUT_S, &f->err));
    assert_greater_than(decrest_runtime_advice(harness->runtime, NULL).interval_s, 0.015);

    double start_s = dc_now_s();
    stream_frames(harness, 12);
    assert_greater_than(dc_now_s() - start_s, 10 * 0.015);
}

/* A span (one segment's execution) is timed while it excludes the other units, so the overlap check
 * needs no tolerance. */
static void test_current_limit_serializes_units(void **state)
{
    fixture *f = *state;
    enum { IN_FLIGHT = 4 };
    runtime_harness *harness = open_runtime_without_sensors(
        f, OPTIONS(TWO_UNITS, .in_flight = IN_FLIGHT, .governor.current_limit_a = 0.01));
    harness->delays_us[CPU_INDEX] = harness->delays_us[AUX_INDEX] = 300;
    assert_ok(f, decrest_settle(harness->runtime, TIMEOUT_S, &f->err));
    pin_and_settle(harness, STRINGS("cpu", "aux"));
    assert_true(decrest_runtime_advice(harness->runtime, NULL).nothing_fits);

    decrest_span spans[IN_FLIGHT * DC_MAX_STAGES];
    size_t span_count = 0;
    for (size_t i = 0; i < IN_FLIGHT; i++)
        submit_frame(harness);
    for (size_t i = 0; i < IN_FLIGHT; i++) {
        decrest_request *request;
        assert_ok(f, decrest_collect(harness->runtime, TIMEOUT_S, &request, &f->err));
        check_output(harness, request, i);
        memcpy(spans + span_count, request->spans, request->span_count * sizeof *spans);
        span_count += request->span_count;
        decrest_release(harness->runtime, request);
    }
    assert_greater_than(span_count, IN_FLIGHT);
    for (size_t i = 0; i < span_count; i++) {
        for (size_t j = 0; j < i; j++) {
            double overlap_s =
                fmin(spans[i].end_s, spans[j].end_s) - fmax(spans[i].start_s, spans[j].start_s);
            assert_at_most(overlap_s, 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_mode_and_model_variant_track_battery_under_load),
        TEST(test_barriers_are_required_on_battery_with_estimated_peaks),
        TEST(test_application_overrides_conditions_and_mode),
        TEST(test_power_limit_paces_requests),
        TEST(test_current_limit_serializes_units),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
