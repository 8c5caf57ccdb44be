#include "split/output_check.h"

#include "base/options.h"
#include "htp/emulate.h"
#include "htp/protocol.h"

const char *const *decrest_output_check_names(void)
{
    static const char *const names[] = {"emulator", "cpu", "none", NULL};
    return names;
}

decrest_status dc_test_data_open(dc_pool *pool, const dc_model *model,
                                 const decrest_verify_options *options, dc_test_data *data,
                                 decrest_error *err)
{
    const char *labels_path = options->labels_path;
    DC_REQUIRE((unsigned)options->output_check <= DECREST_NOWHERE,
               "%s is %d; expected emulator, cpu or none", DC_OPTION(output_check),
               (int)options->output_check);
    *data = (dc_test_data){.output_check = options->output_check, .input_paths = options->inputs};
    DC_TRY(dc_samples_open(pool, model, options->inputs, &data->samples, err));
    if (!labels_path)
        return DECREST_OK;
    if (!data->samples.inputs.count || !data->samples.arrays->data)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: %s requires the samples that it labels; set %s", labels_path,
                       DC_OPTION(labels_path), DC_OPTION(inputs));
    DC_TRY(dc_npy_open(pool, labels_path, &data->labels, err));
    uint64_t label_count = dc_type_count_elements(&data->labels.type);
    if (label_count == 0 || label_count % data->samples.count)
        return dc_fail(
            err, DECREST_BAD_INPUT,
            "%s: the file has %zu labels for %zu samples; expected one class index per sample",
            labels_path, (size_t)label_count, data->samples.count);
    return DECREST_OK;
}

static decrest_status compare_fingerprints(const dc_model *model, const dc_fingerprint *original,
                                           const dc_fingerprint *split, bool *is_equal,
                                           decrest_error *err)
{
    if (!original->finite_nonzero_count)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: every output value is zero, infinite or NaN on these inputs, so "
                       "comparing outputs would prove nothing; set %s to real samples",
                       model->path, DC_OPTION(inputs));
    *is_equal = dc_digest_is_equal(original->digest, split->digest);
    return DECREST_OK;
}

static decrest_status compare_on_emulator(dc_pool *pool, const dc_baseline *baseline,
                                          const dc_test_data *data, dc_split_build *build,
                                          decrest_error *err)
{
    const char **failure = &build->validation.failure;
    dc_emulation *emulations;
    DC_CHECK_ALLOC(emulations = DC_NEW(pool, dc_emulation, 2 * baseline->soc_count));
    for (size_t s = 0; s < baseline->soc_count; s++) {
        emulations[2 * s].compiled = &baseline->compiled[s];
        emulations[2 * s + 1].compiled = &build->compiled[s];
    }
    DC_TRY(dc_emulate_models(pool, baseline->toolchain, &data->samples, data->input_paths,
                             emulations, 2 * baseline->soc_count, err));
    for (size_t s = 0; s < baseline->soc_count; s++) {
        const dc_emulation *original = &emulations[2 * s], *split = original + 1;
        uint32_t soc = original->compiled->soc;
        bool is_equal;
        if (original->failure)
            return dc_fail(err, DECREST_REFUSED,
                           "%s: the HTP emulator failed on the original model: %.700s; check %s "
                           "and %s, or set %s to cpu",
                           baseline->model->path, original->failure, DC_OPTION(inputs),
                           DC_OPTION(time_limit_s), DC_OPTION(output_check));
        DC_TRY(compare_fingerprints(baseline->model, &original->outputs, &split->outputs, &is_equal,
                                    err));
        if (split->failure)
            DC_TRY(dc_reason_set_once(pool, failure, soc, err, "the emulator failed: %.300s",
                                      split->failure));
        else if (!is_equal)
            DC_TRY(dc_reason_set_once(pool, failure, soc, err,
                                      "it changes the output on the emulator"));
    }
    size_t count = data->samples.count;
    build->sample_count = count < DC_MAX_EMULATED_SAMPLES ? count : DC_MAX_EMULATED_SAMPLES;
    return DECREST_OK;
}

static decrest_status compare_on_cpu(dc_pool *pool, const dc_baseline *baseline,
                                     const dc_samples *samples, dc_split_build *build,
                                     decrest_error *err)
{
    const dc_model *models[] = {baseline->model, build->model};
    dc_fingerprint fingerprints[DC_ARRAY_SIZE(models)];
    dc_report_progress(baseline->observer, "comparing outputs on the CPU");
    for (size_t i = 0; i < DC_ARRAY_SIZE(models); i++) {
        dc_pool *scratch_pool;
        dc_evaluator evaluator;
        DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
        DC_TRY(dc_evaluator_open_cpu(scratch_pool, models[i], samples, baseline->observer,
                                     &evaluator, err));
        DC_TRY(dc_fingerprint_compute(scratch_pool, &evaluator, &fingerprints[i], err));
        dc_pool_free(scratch_pool);
    }
    bool is_equal;
    DC_TRY(
        compare_fingerprints(baseline->model, &fingerprints[0], &fingerprints[1], &is_equal, err));
    if (!is_equal)
        build->validation.failure = "it changes the output on the CPU";
    build->sample_count = samples->count;
    return DECREST_OK;
}

decrest_status dc_split_build_check_outputs(dc_pool *pool, const dc_baseline *baseline,
                                            const dc_test_data *data, dc_split_build *build,
                                            decrest_error *err)
{
    if (data->output_check == DECREST_ON_EMULATOR)
        return compare_on_emulator(pool, baseline, data, build, err);
    if (data->output_check == DECREST_ON_CPU)
        return compare_on_cpu(pool, baseline, &data->samples, build, err);
    return DECREST_OK;
}
