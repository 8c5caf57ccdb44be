/* decrest_doctor: checks each library and program that decrest depends on. HTP is Qualcomm's NPU,
 * QNN is its SDK, and a unit is a compute unit: the CPU, a GPU or the NPU. */
#include "base/directory.h"
#include "htp/qnn_options.h"
#include "ort/locate.h"
#include "ort/unit.h"
#include "split/baseline.h"

#include <decrest/doctor.h>

/* Checks one component. On success, *detail is its version or path. */
typedef decrest_status component_check(dc_pool *pool, const decrest_target *target,
                                       const char **detail, decrest_error *err);

static decrest_status check_ort(dc_pool *pool, const decrest_target *target, const char **detail,
                                decrest_error *err)
{
    (void)target;
    const dc_ort *ort;
    DC_TRY(dc_ort_open(pool, NULL, &ort, err));
    DC_CHECK_ALLOC(*detail = dc_format(pool, "%s, telemetry off, %s", ort->version, ort->path));
    return DECREST_OK;
}

static decrest_status check_qnn_plugin(dc_pool *pool, const decrest_target *target,
                                       const char **detail, decrest_error *err)
{
    (void)target;
    return dc_locate_library(pool, DC_QNN_PLUGIN, detail, err);
}

static decrest_status check_webgpu_plugin(dc_pool *pool, const decrest_target *target,
                                          const char **detail, decrest_error *err)
{
    (void)target;
    return dc_locate_library(pool, DC_WEBGPU_PLUGIN, detail, err);
}

static decrest_status check_units(dc_pool *pool, const decrest_target *target, const char **detail,
                                  decrest_error *err)
{
    (void)target;
    const dc_ort *ort;
    dc_string_list descriptions = {0};
    DC_TRY(dc_ort_open(pool, NULL, &ort, err));
    for (size_t i = 0; i < dc_default_units.count; i++) {
        dc_unit unit;
        const char *name = dc_default_units.items[i], *description;
        decrest_status status =
            dc_unit_open(pool, ort, name, (decrest_strings){0}, true, &unit, err);
        if (status == DECREST_NO_MEMORY)
            return status;
        const char *state = status != DECREST_OK ? "absent"
                            : unit.is_emulated
                                ? "emulated in software, and used only if requested by name"
                                : unit.provider;
        DC_CHECK_ALLOC((description = dc_format(pool, "%s: %s", name, state)) &&
                       DC_PUSH(pool, descriptions, description));
    }
    DC_CHECK_ALLOC(*detail = dc_join_strings(pool, DC_STRINGS(descriptions), "; "));
    return DECREST_OK;
}

/* y = MatMul(x, x), with x a float32[64,64], in opset 17. */
static const char test_model_bytes[] = "\x08\x08"          /* IR version */
                                       "\x42\x02\x10\x11"  /* opset */
                                       "\x3a\x33\x12\x01g" /* graph */
                                       "\x0a\x14\x0a\x01x\x0a\x01x\x12\x01y\x1a\x01n\x22\x06MatMul"
                                       "\x5a\x13\x0a\x01x\x12\x0e\x0a\x0c\x08\x01" /* input */
                                       "\x12\x08\x0a\x02\x08\x40\x0a\x02\x08\x40"
                                       "\x62\x03\x0a\x01y"; /* output */

static decrest_status check_compiler(dc_pool *pool, const decrest_target *target,
                                     const char **detail, decrest_error *err)
{
    decrest_target uncached_target = *target;
    uncached_target.no_cache = true;
    uncached_target.dims.count = 0;

    static const dc_file file = {.path = "the built-in test model",
                                 .bytes = {test_model_bytes, sizeof test_model_bytes - 1},
                                 .descriptor = -1};
    const dc_model *model;
    dc_baseline baseline;
    DC_TRY(dc_model_read(pool, &file, &model, err));
    DC_TRY(dc_baseline_open(pool, model, &uncached_target, &baseline, err));
    DC_TRY(dc_baseline_compile(pool, &baseline, err));
    DC_CHECK_ALLOC(*detail = dc_format(pool, "%s, %s", baseline.compiled->compiler_version,
                                       baseline.toolchain->backend_path));
    return DECREST_OK;
}

static decrest_status check_cache(dc_pool *pool, const decrest_target *target, const char **detail,
                                  decrest_error *err)
{
    dc_cache cache;
    const char *test_directory;
    DC_TRY(dc_cache_open(pool, target->cache_folder, target->no_cache, &cache, err));
    *detail = cache.directory;
    return dc_directory_create_temporary(pool, cache.directory, "doctor-", &test_directory, err);
}

static const struct {
    const char *name, *needed_for;
    component_check *run;
    bool is_optional;
} components[] = {
    {"onnxruntime", "scan, split, verify, run", check_ort},
    {"onnxruntime-qnn", "scan, split, verify", check_qnn_plugin},
    {"HTP compiler", "scan, split, verify", check_compiler},
    {"onnxruntime-ep-webgpu", "run on a GPU", check_webgpu_plugin, .is_optional = true},
    {"units", "run", check_units},
    {"cache", "not compiling a model twice", check_cache, .is_optional = true},
};

static decrest_status check_components(const dc_call *call, const decrest_target *target,
                                       decrest_error *err)
{
    decrest_part *parts;
    DC_CHECK_ALLOC(parts = DC_NEW(call->result_pool, decrest_part, DC_ARRAY_SIZE(components)));
    dc_string_list warnings = {0};
    for (size_t i = 0; i < target->qnn_options.count; i++)
        DC_TRY(
            dc_qnn_option_check(call->result_pool, target->qnn_options.items[i], &warnings, err));
    *(decrest_doctor_result *)call->result = (decrest_doctor_result){
        .parts = parts, .part_count = DC_ARRAY_SIZE(components), .warnings = DC_STRINGS(warnings)};
    for (size_t i = 0; i < DC_ARRAY_SIZE(components); i++) {
        const char *detail = NULL;
        decrest_status status = components[i].run(call->scratch_pool, target, &detail, err);
        if (status == DECREST_CANCELLED || status == DECREST_BAD_ARGUMENT ||
            status == DECREST_NO_MEMORY)
            return status;
        parts[i] = (decrest_part){.name = components[i].name,
                                  .needed_for = components[i].needed_for,
                                  .works = status == DECREST_OK,
                                  .is_optional = components[i].is_optional};
        DC_CHECK_ALLOC(parts[i].detail =
                           dc_format(call->result_pool, "%s", status ? err->message : detail));
    }
    return DECREST_OK;
}

decrest_status decrest_doctor(const decrest_target *target, decrest_doctor_result **result,
                              decrest_error *err)
{
    dc_call call;
    *result = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    decrest_status status = check_components(&call, target, err);
    *result = dc_call_end(&call, status == DECREST_OK);
    return status;
}
