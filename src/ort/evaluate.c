#include "ort/evaluate.h"

#include <math.h>

decrest_status dc_evaluator_open_cpu(dc_pool *pool, const dc_model *model,
                                     const dc_samples *samples, const decrest_observer *observer,
                                     dc_evaluator *evaluator, decrest_error *err)
{
    const dc_ort *ort;
    dc_string_list outputs;
    DC_TRY(dc_model_list_outputs(pool, model, &outputs, err));
    DC_TRY(dc_ort_open(pool, NULL, &ort, err));
    *evaluator =
        (dc_evaluator){.samples = samples, .outputs = DC_STRINGS(outputs), .observer = observer};
    return dc_session_open_model(pool, ort, model,
                                 &(dc_session_options){.uses_basic_optimization = true},
                                 &evaluator->session, err);
}

decrest_status dc_evaluator_run_sample(dc_pool *pool, const dc_evaluator *evaluator,
                                       size_t sample_index, dc_ort_value ***values,
                                       decrest_error *err)
{
    const dc_session *session = evaluator->session;
    const dc_tensor_info_list *inputs = &evaluator->samples->inputs;
    decrest_strings outputs = evaluator->outputs;
    const char **input_names;
    const OrtValue **input_handles;
    OrtValue **output_handles;
    DC_TRY(dc_check_cancelled(evaluator->observer, err));
    DC_CHECK_ALLOC(input_names = DC_NEW(pool, const char *, inputs->count));
    DC_CHECK_ALLOC(input_handles = DC_NEW(pool, const OrtValue *, inputs->count));
    DC_CHECK_ALLOC(output_handles = DC_NEW(pool, OrtValue *, outputs.count));
    DC_CHECK_ALLOC(*values = DC_NEW(pool, dc_ort_value *, outputs.count));
    for (size_t i = 0; i < inputs->count; i++) {
        dc_ort_value *input;
        DC_CHECK_ALLOC(input = dc_ort_value_new(pool, session->ort));
        DC_TRY(dc_ort_value_allocate(input, NULL, &inputs->items[i].type, err));
        dc_samples_fill(evaluator->samples, i, sample_index, input->data);
        input_names[i] = inputs->items[i].name;
        input_handles[i] = input->handle;
    }
    for (size_t i = 0; i < outputs.count; i++)
        DC_CHECK_ALLOC((*values)[i] = dc_ort_value_new(pool, session->ort));

    DC_ORT(session->ort, session->path,
           Run(session->handle, NULL, input_names, input_handles, inputs->count, outputs.items,
               outputs.count, output_handles));
    for (size_t i = 0; i < outputs.count; i++)
        (*values)[i]->handle = output_handles[i];
    for (size_t i = 0; i < outputs.count; i++)
        DC_TRY(dc_ort_value_read_info((*values)[i], err));
    return DECREST_OK;
}

static void add_to_fingerprint(dc_fingerprint *fingerprint, const char *name, size_t sample_index,
                               dc_ort_value *value)
{
    dc_element_type element = value->type.element;
    size_t count = element ? dc_type_count_elements(&value->type) : 0;
    for (size_t i = 0; i < count; i++) {
        double number = dc_element_load(element, value->data, i);
        fingerprint->finite_nonzero_count += isfinite(number) && number != 0;
        /* Canonicalize NaNs, whose sign and payload IEEE 754 does not specify. */
        if (isnan(number))
            dc_element_store(element, value->data, i, NAN);
    }
    /* The digests are summed, because a compiled model may list its outputs in another order. */
    dc_digest digest = {sample_index, 0};
    dc_digest_add(&digest, dc_str_from_cstr(name));
    dc_digest_add(&digest, (dc_str){value->data, count * dc_element_get_size(element)});
    fingerprint->digest.high += digest.high;
    fingerprint->digest.low += digest.low;
}

decrest_status dc_fingerprint_compute(dc_pool *pool, const dc_evaluator *evaluator,
                                      dc_fingerprint *fingerprint, decrest_error *err)
{
    *fingerprint = (dc_fingerprint){0};
    for (size_t sample_index = 0; sample_index < evaluator->samples->count; sample_index++) {
        dc_pool *scratch_pool;
        dc_ort_value **values;
        DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
        DC_TRY(dc_evaluator_run_sample(scratch_pool, evaluator, sample_index, &values, err));
        for (size_t i = 0; i < evaluator->outputs.count; i++)
            add_to_fingerprint(fingerprint, evaluator->outputs.items[i], sample_index, values[i]);
        dc_pool_free(scratch_pool);
    }
    return DECREST_OK;
}
