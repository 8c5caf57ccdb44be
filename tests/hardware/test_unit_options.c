/* Loading ONNX Runtime, and the validation of compute units' options. */
#include "hardware_fixture.h"

#include "base/thread.h"

#include <unistd.h>

static const char *join_environment(fixture *f)
{
    decrest_strings entries = {.items = (const char *const *)environ};
    while (environ[entries.count])
        entries.count++;
    return dc_join_strings(f->pool, entries, "\n");
}

/* This must be the process's first load of ONNX Runtime. */
static void test_opening_units_does_not_modify_environment(void **state)
{
    fixture *f = *state;
    const dc_ort *ort;
    dc_unit unit;
    /* ONNX Runtime also disables telemetry completely if the first variable is set. */
    set_environment_variable("ORT_RUNNING_UNIT_TESTS", "1");
    set_environment_variable("ORT_DISABLE_TELEMETRY", NULL);
    set_environment_variable("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", NULL);
    const char *initial_environment = join_environment(f);
    assert_ok(f, dc_ort_open(f->pool, NULL, &ort, &f->err));
    open_unit(f, ort, "npu", NO_OPTIONS);
    decrest_status status = dc_unit_open(f->pool, ort, "gpu", NO_OPTIONS, true, &unit, &f->err);
    assert_string_equal(join_environment(f), initial_environment);
    if (!dc_ort_has_gpu_device(ort))
        assert_fails(f, status, DECREST_MISSING, "with ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1");
    set_environment_variable("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1");
}

static void test_telemetry_is_disabled_before_environment_is_created(void **state)
{
    open_interposer(*state);
    assert_true(interposer.was_telemetry_disabled);
    assert_false(interposer.was_env_created_with_telemetry);
}

static void test_unknown_key_is_rejected_with_nearest_valid_key(void **state)
{
    fixture *f = *state;
    static const struct {
        const char *spec, *option, *nearest_key;
    } cases[] = {
        {"cpu", "cpu.thread=2", "threads"},
        {"cpu", "cpu.num_threads=2", "threads"},
        {"cpu", "cpu.intra_op.allow_spinning=0", "session.intra_op.allow_spinning"},
        {"aux=cpu", "aux.session.disable_prepackng=1", "session.disable_prepacking"},
        {"gpu", "gpu.preferredlayout=NCHW", "preferredLayout"},
        {"npu", "npu.vtcm_size_mb=4", "vtcm_mb"},
        {"npu", "npu.htp_perfomance_mode=burst", "htp_performance_mode"},
        {"adreno", "adreno.profile_level=basic", "profiling_level"},
    };
    const dc_ort *ort;
    dc_unit unit;
    assert_ok(f, dc_ort_open(f->pool, NULL, &ort, &f->err));
    /* Emulation is not allowed, so the error takes precedence over absent hardware. */
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        assert_fails(f,
                     dc_unit_open(f->pool, ort, cases[i].spec, STRINGS(cases[i].option), false,
                                  &unit, &f->err),
                     DECREST_BAD_ARGUMENT,
                     dc_format(f->pool, "the nearest valid key is \"%s\"", cases[i].nearest_key));

    const char *long_option = dc_format(f->pool, "cpu.%0200d=1", 0);
    assert_fails(f, dc_unit_open(f->pool, ort, "cpu", STRINGS(long_option), false, &unit, &f->err),
                 DECREST_BAD_ARGUMENT, "has no key");
    assert_fails(f,
                 dc_unit_open(f->pool, ort, "cpu", STRINGS("cpu.threads"), false, &unit, &f->err),
                 DECREST_BAD_ARGUMENT, "expected UNIT.KEY=VALUE");
}

static void test_valid_keys_are_passed_to_their_own_unit(void **state)
{
    fixture *f = *state;
    const dc_ort *ort = open_interposer(f);
    decrest_strings options = STRINGS("cpu.threads=3", "cpu.session.force_spinning_stop=0",
                                      "cpu.session.moe.offload.mode=x", "gpu.preferredLayout=NHWC",
                                      "gpu.preferredLayout=NCHW");
    const dc_session_options *cpu = &open_unit(f, ort, "cpu", options)->session_options;
    assert_int_equal(cpu->thread_count, 3);
    assert_string_equal(dc_join_strings(f->pool, cpu->config, " "),
                        "session.force_spinning_stop=0 session.moe.offload.mode=x");
    const dc_session_options *gpu = &open_unit(f, ort, "gpu", options)->session_options;
    assert_string_equal(dc_join_strings(f->pool, gpu->provider_options, " "),
                        "preferredLayout=NCHW");
}

typedef struct {
    const dc_runner *runner;
    pthread_t thread;
    decrest_status status;
    decrest_error err;
} option_test_thread;

static void *run_caller(void *argument)
{
    option_test_thread *caller = argument;
    caller->status = run_doubling_model(caller->runner, NULL, 2000, NULL, &caller->err);
    return NULL;
}

static void test_copied_cpu_unit_runs_on_several_threads(void **state)
{
    fixture *f = *state;
    const dc_ort *ort = open_interposer(f);
    const dc_model *model = open_model(f, DOUBLING_MODEL("1,256"));
    dc_unit unit = *open_unit(f, ort, "cpu", NO_OPTIONS);
    unit.session_options.thread_count = 1;
    const dc_runner_options options = {.subgraph = model, .full_model = model, .unit = &unit};
    const dc_runner *runner;
    assert_ok(f, dc_runner_open(f->pool, ort, &options, &runner, &f->err));
    option_test_thread callers[4];
    for (size_t i = 0; i < DC_ARRAY_SIZE(callers); i++) {
        callers[i].runner = runner;
        assert_true(dc_thread_start(&callers[i].thread, run_caller, &callers[i]));
    }
    for (size_t i = 0; i < DC_ARRAY_SIZE(callers); i++)
        pthread_join(callers[i].thread, NULL);
    for (size_t i = 0; i < DC_ARRAY_SIZE(callers); i++)
        assert_string_equal(callers[i].status ? callers[i].err.message : "", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_opening_units_does_not_modify_environment),
        TEST(test_telemetry_is_disabled_before_environment_is_created),
        TEST(test_unknown_key_is_rejected_with_nearest_valid_key),
        TEST(test_valid_keys_are_passed_to_their_own_unit),
        TEST(test_copied_cpu_unit_runs_on_several_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
