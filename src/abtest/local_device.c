#include "abtest/local_device.h"

#include "base/clock.h"
#include "base/options.h"
#include "host/sleep.h"
#include "model/binding.h"
#include "model/output_error.h"
#include "model/samples.h"
#include "onnx/barriers.h"
#include "onnx/signature.h"
#include "onnx/write.h"
#include "sensors/sensors.h"

#include <math.h>

typedef struct {
    const dc_runner *runner;
    decrest_request request;
    dc_binding *binding;
    size_t run_count; /* selects the next sample */
} variant_session;

typedef struct {
    dc_pool *pool;
    const decrest_ab_test_options *options;
    dc_model_info info;
    decrest_samples *samples;
    const dc_ort *ort;
    dc_unit unit;
    dc_sensors *sensors;
    variant_session original, split;
} local_device;

decrest_status dc_ab_compute_model_digest(dc_pool *pool, const dc_model *static_model,
                                          const char **digest, decrest_error *err)
{
    dc_digest model_digest = {0};
    DC_TRY(dc_model_add_to_digest(pool, static_model, &model_digest, err));
    DC_CHECK_ALLOC(*digest = dc_digest_format(pool, model_digest));
    return DECREST_OK;
}

static decrest_status describe_model(const local_device *device, const char *path,
                                     dc_ab_settings *settings, decrest_error *err)
{
    const dc_model *model;
    dc_barriers barriers;
    DC_TRY(dc_model_open(device->pool, path, &model, err));
    DC_TRY(dc_model_reject_context(model, err));
    DC_TRY(dc_barriers_find(device->pool, model, &barriers, err));
    if (!barriers.count)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the model has no barriers; expected an output of decrest split", path);
    DC_REQUIRE(device->info.exact_shape_count == 1,
               "%s: %s describes %zu input shapes; expected one size for each dynamic dimension",
               path, DC_OPTION(dims), device->info.exact_shape_count);
    settings->model = dc_path_get_basename(path);
    settings->barrier_count = barriers.count;
    DC_TRY(dc_model_bind_dims(device->pool, model, device->info.exact_shapes[0].dims, &model, err));
    return dc_ab_compute_model_digest(device->pool, model, &settings->model_digest, err);
}

static decrest_status open_samples(local_device *device, dc_ab_settings *settings,
                                   decrest_error *err)
{
    DC_TRY(dc_model_info_get_sample_inputs(&device->info, &device->samples, err));
    DC_CHECK_ALLOC(dc_pool_adopt_result(device->pool, device->samples));
    dc_digest digest = {0};
    const decrest_samples *samples = device->samples;
    for (size_t i = 0; i < samples->count * samples->tensors_each; i++)
        dc_digest_add(&digest, (dc_str){samples->tensors[i].data, samples->tensors[i].size});
    DC_CHECK_ALLOC(settings->inputs_digest = dc_digest_format(device->pool, digest));
    return DECREST_OK;
}

static decrest_status open_unit(local_device *device, dc_ab_settings *settings, decrest_error *err)
{
    const decrest_ab_test_options *options = device->options;
    dc_unit *unit = &device->unit;
    DC_TRY(dc_ort_open(device->pool, NULL, &device->ort, err));
    decrest_status status =
        dc_unit_open(device->pool, device->ort, options->unit ? options->unit : "npu",
                     options->unit_options, options->unit != NULL, unit, err);
    if (status == DECREST_MISSING && !options->unit)
        return dc_fail(err, status, "%s. For a dry run without an NPU, set %s to cpu", err->message,
                       DC_OPTION(unit));
    DC_TRY(status);
    for (size_t i = 0; i < options->unit_options.count; i++) {
        dc_str option = dc_str_from_cstr(options->unit_options.items[i]);
        DC_REQUIRE(dc_str_equal_cstr(dc_str_consume_token(&option, '.'), unit->name),
                   "%s is \"%s\"; expected %s.KEY=VALUE", DC_OPTION(unit_options),
                   options->unit_options.items[i], unit->name);
    }
    DC_TRY(dc_unit_apply_model_options(device->pool, device->info.split_model, unit, err));
    settings->unit = unit->name;
    settings->hardware = unit->is_emulated ? "emulated" : decrest_unit_kind_names()[unit->kind];
    DC_CHECK_ALLOC(settings->unit_digest = dc_digest_format(device->pool, unit->identity));
    return DECREST_OK;
}

/* Sets *cache to NULL if there is none to use. */
static decrest_status open_cache(const local_device *device, const dc_cache **cache,
                                 decrest_error *err)
{
    const char *directory = device->options->cache_folder;
    dc_cache *opened_cache;
    *cache = NULL;
    if (device->options->no_cache || !device->unit.compiles_context)
        return DECREST_OK;
    DC_CHECK_ALLOC(opened_cache = DC_NEW(device->pool, dc_cache, 1));
    if (dc_cache_open(device->pool, directory, false, opened_cache, err) != DECREST_OK)
        return directory ? err->status : DECREST_OK;
    *cache = opened_cache;
    return DECREST_OK;
}

static decrest_status open_runner(local_device *device, const dc_ab_settings *settings,
                                  variant_session *session, decrest_error *err)
{
    const dc_subgraph_spec spec = {.end_stage = 1,
                                   .has_barriers = session == &device->split,
                                   .shape = &device->info.exact_shapes[0]};
    const char *variant_name = spec.has_barriers ? "split" : "original";
    dc_runner_options options = {.full_model = device->info.model,
                                 .unit = &device->unit,
                                 .cache_key = device->unit.identity,
                                 .disables_graph_capture = true,
                                 .disables_shared_memory = true};
    dc_partition partition;
    dc_report_progress(&device->options->observer, "loading the %s model", variant_name);
    DC_TRY(dc_check_cancelled(&device->options->observer, err));
    dc_digest_add(&options.cache_key, dc_str_from_cstr(settings->model_digest));
    dc_digest_add(&options.cache_key, dc_str_from_cstr(variant_name));
    DC_TRY(open_cache(device, &options.cache, err));
    DC_TRY(dc_partition_create(device->pool, &device->info, false, &partition, err));
    DC_TRY(dc_partition_extract_subgraph(device->pool, &device->info, &partition, &spec,
                                         &options.subgraph, err));
    DC_TRY(dc_runner_open(device->pool, device->ort, &options, &session->runner, err));
    return dc_runner_set_performance_mode(session->runner, settings->npu_mode, err);
}

static decrest_status open_sessions(local_device *device, const dc_ab_settings *settings,
                                    decrest_error *err)
{
    dc_pool *pool = device->pool;
    variant_session *original = &device->original, *split = &device->split;
    dc_binding_options options = {.info = &device->info, .ort = device->ort};
    DC_TRY(open_runner(device, settings, original, err));
    DC_TRY(open_runner(device, settings, split, err));
    DC_TRY(dc_model_info_set_graph_io(pool, &device->info, original->runner, err));
    DC_CHECK_ALLOC(options.output_store = dc_output_store_new(pool));
    DC_TRY(dc_binding_create(pool, &options, &original->request, &original->binding, err));
    return dc_binding_create(pool, &options, &split->request, &split->binding, err);
}

/* Runs the session's next sample, and leaves the outputs in its binding's table. */
static decrest_status run_next_sample(const local_device *device, variant_session *session,
                                      double *latency_s, decrest_error *err)
{
    const decrest_samples *samples = device->samples;
    size_t sample_index = session->run_count++ % samples->count;
    dc_binding_discard_intermediates(session->binding);
    dc_binding_reset(session->binding);
    for (size_t i = 0; i < samples->tensors_each; i++)
        session->request.inputs[i] = samples->tensors[sample_index * samples->tensors_each + i];
    DC_TRY(dc_binding_bind(session->binding, err));
    double start_s = dc_now_s();
    DC_TRY(dc_runner_run(session->runner, dc_binding_get_table(session->binding), err));
    *latency_s = dc_now_s() - start_s;
    return DECREST_OK;
}

/* Sets *max_error to NAN if no sample is conclusive. */
static decrest_status compare_outputs(local_device *device, double *max_error, decrest_error *err)
{
    double tolerance = device->options->tolerance, latency_s;
    if (tolerance == 0)
        tolerance = dc_output_error_get_default_tolerance(&device->info, &device->unit);
    *max_error = NAN;
    for (size_t i = 0; i < device->samples->count; i++) {
        dc_output_error comparison;
        DC_TRY(dc_check_cancelled(&device->options->observer, err));
        DC_TRY(run_next_sample(device, &device->original, &latency_s, err));
        DC_TRY(run_next_sample(device, &device->split, &latency_s, err));
        DC_TRY(dc_output_error_compute(
            &device->info, device->original.runner, dc_binding_get_table(device->original.binding),
            dc_binding_get_table(device->split.binding), &comparison, err));
        if (comparison.error > tolerance)
            return dc_fail(err, DECREST_UNVERIFIED,
                           "%s: on sample %zu, the barriers change an output on %s by %.3g%%, and "
                           "the tolerance is %.3g%%; split the model again, or raise %s",
                           device->info.model->path, i, device->unit.name, 100 * comparison.error,
                           100 * tolerance, DC_OPTION(tolerance));
        if (comparison.is_conclusive)
            *max_error = fmax(*max_error, comparison.error);
    }
    return DECREST_OK;
}

static double get_time_s(void *context)
{
    (void)context;
    return dc_now_s();
}

static decrest_status wait_until(void *context, double time_s, decrest_error *err)
{
    const local_device *device = context;
    return dc_sleep_cancellable(time_s - dc_now_s(), &device->options->observer, err);
}

static decrest_status run_inference(void *context, bool is_split, double *latency_s,
                                    decrest_error *err)
{
    local_device *device = context;
    return run_next_sample(device, is_split ? &device->split : &device->original, latency_s, err);
}

static decrest_conditions read_sensors(void *context)
{
    const local_device *device = context;
    return *decrest_readings_conditions(dc_sensors_read(device->sensors, dc_now_s()));
}

decrest_status dc_ab_local_device_open(dc_pool *pool, const char *model_path,
                                       const decrest_ab_test_options *options,
                                       dc_ab_settings *settings, dc_ab_device *device,
                                       decrest_error *err)
{
    const decrest_runtime_options model_options = {.dims = options->dims,
                                                   .inputs = options->inputs};
    local_device *local;
    DC_CHECK_ALLOC(local = DC_NEW(pool, local_device, 1));
    *local = (local_device){.pool = pool, .options = options};
    *device = (dc_ab_device){.context = local,
                             .get_time_s = get_time_s,
                             .wait_until = wait_until,
                             .run_inference = run_inference,
                             .read_sensors = read_sensors};
    DC_TRY(dc_sensors_open(pool, options->sysfs, &local->sensors, err));
    DC_TRY(dc_model_info_open(pool, &(decrest_source){.path = model_path}, &model_options,
                              &local->info, err));
    DC_TRY(describe_model(local, model_path, settings, err));
    DC_TRY(open_unit(local, settings, err));
    DC_TRY(open_sessions(local, settings, err));
    DC_TRY(open_samples(local, settings, err));
    return compare_outputs(local, &settings->output_error, err);
}
