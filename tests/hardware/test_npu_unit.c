/* The code path for a real Qualcomm NPU, with the real plugin (QNN) and compiler. */
#include "hardware_fixture.h"

#include "base/file.h"
#include "base/library.h"
#include "onnx/metadata.h"
#include "ort/locate.h"

#define SHARED_MEMORY_OPTION " " DC_QNN_SHARED_MEMORY_KEY "=1"
#define MODEL DOUBLING_MODEL("1,32")
enum { INPUT_AND_OUTPUT_BYTES = sizeof(float) * 2 * 32 };

static const dc_runner *open_runner(fixture *f, const dc_ort *ort, dc_runner_options options)
{
    const dc_runner *runner;
    options.full_model = options.subgraph;
    assert_ok(f, dc_runner_open(f->pool, ort, &options, &runner, &f->err));
    return runner;
}

static const char *join_provider_options(fixture *f, const dc_unit *unit)
{
    return dc_join_strings(f->pool, unit->session_options.provider_options, " ");
}

static const char *format_backend_option(fixture *f)
{
    const char *plugin_path;
    assert_ok(f, dc_locate_library(f->pool, DC_QNN_PLUGIN, &plugin_path, &f->err));
    return dc_format(f->pool, "backend_path=%s/libQnnHtp.so",
                     dc_path_get_dirname(f->pool, plugin_path));
}

static const char *format_default_options(fixture *f)
{
    return dc_format(f->pool, "%s enable_htp_fp16_precision=1", format_backend_option(f));
}

static bool has_same_identity(const dc_unit *a, const dc_unit *b)
{
    return a->identity.high == b->identity.high && a->identity.low == b->identity.low;
}

/* The plugin's later dlopen matches this library by its soname. It cannot be unloaded. */
static void load_fake_cdsprpc(void)
{
    assert_non_null(dc_library_open(FAKE_CDSPRPC_PATH));
}

/* This must run before any test calls load_fake_cdsprpc. */
static void test_unit_uses_ordinary_memory_without_cdsprpc(void **state)
{
    fixture *f = *state;
    const dc_ort *ort = open_interposer(f);
    const dc_model *model = open_model(f, MODEL);
    const decrest_strings option_sets[] = {NO_OPTIONS,
                                           STRINGS("npu." DC_QNN_SHARED_MEMORY_KEY "=1")};
    for (size_t i = 0; i < DC_ARRAY_SIZE(option_sets); i++) {
        const dc_unit *unit = open_unit(f, ort, "npu", option_sets[i]);
        assert_false(unit->is_emulated);
        assert_null(unit->shared_allocator);
        assert_contains(unit->shared_memory_error, "Unable to load RPCMEM");
        /* There is no soc_model, because a device reports its own. */
        assert_string_equal(join_provider_options(f, unit), format_default_options(f));

        size_t copied_bytes;
        const dc_runner *runner =
            open_runner(f, ort, (dc_runner_options){.subgraph = model, .unit = unit});
        assert_ok(f, run_doubling_model(runner, NULL, 1, &copied_bytes, &f->err));
        assert_int_equal(copied_bytes, INPUT_AND_OUTPUT_BYTES);
    }
}

static void test_application_can_disable_shared_allocator(void **state)
{
    fixture *f = *state;
    const dc_ort *ort = open_interposer(f);
    load_fake_cdsprpc();
    assert_non_null(open_unit(f, ort, "npu", NO_OPTIONS)->shared_allocator);
    const dc_unit *unit = open_unit(f, ort, "npu", STRINGS("npu." DC_QNN_SHARED_MEMORY_KEY "=0"));
    assert_null(unit->shared_allocator);
    assert_null(unit->shared_memory_error);
}

/* The emulator fails to register a shared buffer, which shows that the session did not copy it. */
static void test_first_session_binds_shared_buffers_like_cached_one(void **state)
{
    fixture *f = *state;
    const dc_ort *ort = open_interposer(f);
    dc_cache cache;
    load_fake_cdsprpc();
    assert_ok(f, dc_cache_open(f->pool, "cache", false, &cache, &f->err));
    const dc_unit *unit = open_unit(f, ort, "npu", NO_OPTIONS);
    dc_runner_options options = {.subgraph = open_model(f, MODEL), .unit = unit, .cache = &cache};
    for (int is_cached = 0; is_cached <= 1; is_cached++) {
        const dc_runner *runner = open_runner(f, ort, options);
        const char *log = consume_interposer_log(f);
        assert_contains(
            log, dc_format(f->pool, " context %s" SHARED_MEMORY_OPTION, format_default_options(f)));
        assert_int_equal(strstr(log, " model ") == NULL, is_cached);
        assert_true(runner->uses_shared_memory);
        if (!is_cached)
            assert_int_equal(runner->node_count, 2); /* of the model, not of its context */
        assert_ok(f, run_doubling_model(runner, NULL, 1, NULL, &f->err));
        assert_fails(f, run_doubling_model(runner, unit->shared_allocator, 1, NULL, &f->err),
                     DECREST_REFUSED, "memRegister");
    }

    /* With the same cache key, the context must be compiled again without the option. */
    size_t copied_bytes;
    options.disables_shared_memory = true;
    const dc_runner *runner = open_runner(f, ort, options);
    assert_contains(consume_interposer_log(f),
                    dc_format(f->pool, " model %s\n", format_default_options(f)));
    assert_false(runner->uses_shared_memory);
    assert_ok(f, run_doubling_model(runner, unit->shared_allocator, 1, &copied_bytes, &f->err));
    assert_int_equal(copied_bytes, INPUT_AND_OUTPUT_BYTES);
}

static const dc_model *open_model_with_qnn_options(fixture *f, const char *options)
{
    const dc_model *model;
    dc_model_editor editor = dc_editor_create(f->pool, open_model(f, MODEL));
    dc_metadata_add(&editor, "qnn_options", dc_str_from_cstr(options));
    assert_ok(f, dc_editor_build_model(&editor, &model, &f->err));
    return model;
}

static void test_recorded_options_are_defaults(void **state)
{
    fixture *f = *state;
    const dc_ort *ort = open_interposer(f);
    const dc_model *model = open_model_with_qnn_options(
        f, "vtcm_mb=4\nhtp_graph_finalization_optimization_mode=3\nenable_htp_fp16_precision=0");
    const dc_unit *original_unit =
        open_unit(f, ort, "npu", STRINGS("npu.vtcm_mb=2", "npu." DC_QNN_SHARED_MEMORY_KEY "=0"));
    dc_unit unit = *original_unit;
    assert_ok(f, dc_unit_apply_model_options(f->pool, model, &unit, &f->err));
    open_runner(f, ort, (dc_runner_options){.subgraph = model, .unit = &unit});
    assert_contains(
        consume_interposer_log(f),
        dc_format(f->pool,
                  " model vtcm_mb=2 " DC_QNN_SHARED_MEMORY_KEY "=0 %s "
                  "htp_graph_finalization_optimization_mode=3 enable_htp_fp16_precision=0\n",
                  format_backend_option(f)));
    assert_false(has_same_identity(&unit, original_unit));
    assert_contains(join_provider_options(f, original_unit), "enable_htp_fp16_precision=1");

    dc_unit *adreno = open_unit(f, ort, "adreno", NO_OPTIONS);
    assert_ok(f, dc_unit_apply_model_options(f->pool, model, adreno, &f->err));
    assert_int_equal(adreno->session_options.provider_options.count, 1);
}

static void test_recorded_options_cannot_access_files_or_select_device(void **state)
{
    fixture *f = *state;
    const dc_model *model = open_model_with_qnn_options(
        f, "op_packages=Op:libop:Provider\nqnn_saver_path=saver\nop_affinity=map.json\n"
           "dump_json_qnn_graph=1\nprofiling_level=basic\nbackend_type=cpu\nsoc_model=69\n"
           "htp_performance_mode=burst\nunknown_key=1\nvtcm_mb\n\n=");
    const dc_unit *original_unit = open_unit(f, open_interposer(f), "npu", NO_OPTIONS);
    dc_unit unit = *original_unit;
    assert_ok(f, dc_unit_apply_model_options(f->pool, model, &unit, &f->err));
    assert_string_equal(join_provider_options(f, &unit), join_provider_options(f, original_unit));
    assert_true(has_same_identity(&unit, original_unit));
}

static void test_adreno_opens_on_npu_device_with_gpu_backend(void **state)
{
    fixture *f = *state;
    dc_unit unit;
    assert_ok(
        f, dc_unit_open(f->pool, open_interposer(f), "adreno", NO_OPTIONS, false, &unit, &f->err));
    assert_int_equal(unit.kind, DECREST_GPU);
    assert_false(unit.is_emulated);
    assert_null(unit.shared_allocator);
    assert_contains(join_provider_options(f, &unit), "/libQnnGpu.so");
}

static void test_identity_ignores_metadata_that_changes_at_reboot(void **state)
{
    fixture *f = *state;
    static const char *const keys[] = {"Description",       "LUID",
                                       "DxgiAdapterNumber", "DxgiHighPerformanceIndex",
                                       "card_idx",          "accel_idx"};
    const dc_ort *ort = open_interposer(f);
    for (size_t i = 0; i < DC_ARRAY_SIZE(keys); i++) {
        interposer.metadata_key = keys[i];
        interposer.metadata_value = "1";
        const dc_unit *first_unit = open_unit(f, ort, "npu", NO_OPTIONS);
        interposer.metadata_value = "2";
        bool is_ignored = has_same_identity(first_unit, open_unit(f, ort, "npu", NO_OPTIONS));
        if (is_ignored != (i > 0))
            fail_at(__FILE__, __LINE__, "%s: is_ignored is %d", keys[i], is_ignored);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_unit_uses_ordinary_memory_without_cdsprpc),
        TEST(test_application_can_disable_shared_allocator),
        TEST(test_first_session_binds_shared_buffers_like_cached_one),
        TEST(test_recorded_options_are_defaults),
        TEST(test_recorded_options_cannot_access_files_or_select_device),
        TEST(test_adreno_opens_on_npu_device_with_gpu_backend),
        TEST(test_identity_ignores_metadata_that_changes_at_reboot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
