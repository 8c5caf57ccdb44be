#include "baseline.h"

#include "ort/unit.h"

static decrest_status create_inputs(dc_pool *pool, const dc_ort *ort, baseline_session *baseline,
                                    decrest_error *err)
{
    const dc_tensor_info_list *inputs = &baseline->samples.inputs;
    DC_CHECK_ALLOC(baseline->inputs = DC_NEW(pool, OrtValue *, inputs->count));
    DC_CHECK_ALLOC(baseline->input_data = DC_NEW(pool, void *, inputs->count));
    for (size_t i = 0; i < inputs->count; i++) {
        dc_ort_value *input;
        DC_CHECK_ALLOC(input = dc_ort_value_new(pool, ort));
        DC_TRY(dc_ort_value_allocate(input, NULL, &inputs->items[i].type, err));
        dc_samples_fill(&baseline->samples, i, 0, input->data);
        baseline->inputs[i] = input->handle;
        baseline->input_data[i] = input->data;
        DC_CHECK_ALLOC(DC_PUSH(pool, baseline->input_names, inputs->items[i].name));
    }
    return DECREST_OK;
}

decrest_status baseline_open(dc_pool *pool, const char *path, const char *unit_name,
                             int thread_count, const baseline_session **baseline,
                             decrest_error *err)
{
    const dc_ort *ort;
    const dc_model *model;
    dc_unit unit;
    baseline_session *new_baseline;
    DC_CHECK_ALLOC(*baseline = new_baseline = DC_NEW(pool, baseline_session, 1));
    DC_TRY(dc_ort_open(pool, NULL, &ort, err));
    DC_TRY(dc_unit_open(pool, ort, unit_name, (decrest_strings){0}, false, &unit, err));
    DC_TRY(dc_model_open(pool, path, &model, err));
    DC_TRY(dc_model_list_outputs(pool, model, &new_baseline->output_names, err));
    if (new_baseline->output_names.count > BASELINE_MAX_OUTPUTS)
        return dc_fail(err, DECREST_BAD_INPUT, "%s: the model has %zu outputs; expected at most %d",
                       path, new_baseline->output_names.count, BASELINE_MAX_OUTPUTS);
    DC_TRY(dc_samples_open(pool, model, (decrest_strings){0}, &new_baseline->samples, err));
    DC_TRY(create_inputs(pool, ort, new_baseline, err));
    dc_session_options options = {.device = unit.session_options.device,
                                  .built_in_provider = unit.session_options.built_in_provider,
                                  .thread_count = thread_count};
    return dc_session_open(pool, ort, path, (dc_str){0}, &options, &new_baseline->session, err);
}

decrest_status baseline_run(const baseline_session *baseline, OrtValue **outputs,
                            decrest_error *err)
{
    const dc_session *session = baseline->session;
    DC_ORT(session->ort, session->path,
           Run(session->handle, NULL, baseline->input_names.items,
               (const OrtValue *const *)baseline->inputs, baseline->input_names.count,
               baseline->output_names.items, baseline->output_names.count, outputs));
    return DECREST_OK;
}

decrest_status baseline_run_and_discard(const baseline_session *baseline, decrest_error *err)
{
    OrtValue *outputs[BASELINE_MAX_OUTPUTS] = {0};
    DC_TRY(baseline_run(baseline, outputs, err));
    for (size_t i = 0; i < baseline->output_names.count; i++)
        baseline->session->ort->api->ReleaseValue(outputs[i]);
    return DECREST_OK;
}

decrest_status baseline_compute_outputs(dc_pool *pool, const baseline_session *baseline,
                                        dc_ort_value ***outputs, decrest_error *err)
{
    OrtValue *handles[BASELINE_MAX_OUTPUTS] = {0};
    DC_CHECK_ALLOC(*outputs = DC_NEW(pool, dc_ort_value *, baseline->output_names.count));
    DC_TRY(baseline_run(baseline, handles, err));
    for (size_t i = 0; i < baseline->output_names.count; i++) {
        DC_CHECK_ALLOC((*outputs)[i] = dc_ort_value_new(pool, baseline->session->ort));
        (*outputs)[i]->handle = handles[i];
        DC_TRY(dc_ort_value_read_info((*outputs)[i], err));
    }
    return DECREST_OK;
}
