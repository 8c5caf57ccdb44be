#include "output_check.h"

#include <math.h>

/* Each variant of the inputs is the previous one, times VARIANT_FACTOR. */
enum { VARIANT_COUNT = 3 };
static const float VARIANT_FACTOR = 0.75F;

static double compute_error(const dc_ort_value *reference, const void *data)
{
    double error_sum = 0, reference_sum = 0;
    for (size_t i = 0, count = dc_type_count_elements(&reference->type); i < count; i++) {
        double expected = dc_element_load(reference->type.element, reference->data, i);
        double difference = dc_element_load(reference->type.element, data, i) - expected;
        error_sum += difference * difference;
        reference_sum += expected * expected;
    }
    double error = sqrt(error_sum / reference_sum);
    return isfinite(error) ? error : INFINITY;
}

/* request->context is the array of its reference outputs. */
static void check_request(void *context, const decrest_request *request)
{
    output_check_result *result = context;
    dc_ort_value *const *references = request->context;
    for (size_t i = 0; i < request->output_count; i++)
        result->max_error =
            fmax(result->max_error, compute_error(references[i], request->outputs[i].data));
    result->request_count++;
}

static decrest_status scale_inputs(const baseline_session *session, decrest_error *err)
{
    for (size_t input_index = 0; input_index < session->samples.inputs.count; input_index++) {
        const dc_tensor_info *info = &session->samples.inputs.items[input_index];
        if (info->type.element != DC_FLOAT32)
            return dc_fail(err, DECREST_BAD_INPUT, "input \"%s\" is %s; expected float32",
                           info->name, dc_element_get_name(info->type.element));
        float *values = session->input_data[input_index];
        for (size_t i = 0, count = dc_type_count_elements(&info->type); i < count; i++)
            values[i] *= VARIANT_FACTOR;
    }
    return DECREST_OK;
}

static decrest_status assign_variants(dc_pool *pool, const baseline_session *cpu_session,
                                      const closed_loop *loop, double *mismatch_error,
                                      decrest_error *err)
{
    decrest_request **requests;
    DC_CHECK_ALLOC(requests = DC_NEW(pool, decrest_request *, loop->in_flight));
    for (size_t i = 0; i < loop->in_flight; i++)
        DC_TRY(decrest_acquire(loop->runtime, 0, &requests[i], err));
    dc_ort_value **references[VARIANT_COUNT];
    for (size_t variant_index = 0; variant_index < VARIANT_COUNT; variant_index++) {
        DC_TRY(scale_inputs(cpu_session, err));
        DC_TRY(baseline_compute_outputs(pool, cpu_session, &references[variant_index], err));
        for (size_t i = variant_index; i < loop->in_flight; i += VARIANT_COUNT) {
            requests[i]->context = references[variant_index];
            for (size_t input_index = 0; input_index < requests[i]->input_count; input_index++)
                memcpy(requests[i]->inputs[input_index].data, cpu_session->input_data[input_index],
                       requests[i]->inputs[input_index].size);
        }
    }
    for (size_t i = 0; i < loop->in_flight; i++)
        decrest_release(loop->runtime, requests[i]);
    *mismatch_error = INFINITY;
    for (size_t i = 1; i < VARIANT_COUNT; i++)
        *mismatch_error =
            fmin(*mismatch_error, compute_error(references[i - 1][0], references[i][0]->data));
    return DECREST_OK;
}

decrest_status output_check_run(dc_pool *pool, const baseline_session *cpu_session,
                                closed_loop *loop, double duration_s, output_check_result *result,
                                decrest_error *err)
{
    *result = (output_check_result){0};
    DC_TRY(assign_variants(pool, cpu_session, loop, &result->mismatch_error, err));
    loop->on_completion = check_request;
    loop->context = result;
    double end_s = decrest_now_s() + duration_s;
    while (decrest_now_s() < end_s || result->request_count <= loop->in_flight)
        DC_TRY(closed_loop_step(loop, err));
    DC_TRY(closed_loop_drain(loop, err));
    loop->on_completion = NULL;
    return DECREST_OK;
}
