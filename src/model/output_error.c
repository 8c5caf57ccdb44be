#include "model/output_error.h"

#include "model/tensor.h"
#include "model/tensor_error.h"

#include <math.h>

/* An output is minor if another one's RMS is at least this many times its own. */
static const double MINOR_OUTPUT_FACTOR = 8;

/* The comparison of one output, which may contain several tensors. */
typedef struct {
    dc_tensor_error total;
    bool has_float_elements;
    bool is_quantized;
} value_comparison;

/* *is_random is indexed by tensor. The runner's inputs are deterministic, as the reference provides
 * them. */
static decrest_status find_random_tensors(dc_pool *pool, const dc_model_info *info,
                                          const dc_runner *runner, const bool **is_random,
                                          decrest_error *err)
{
    const dc_model *model = info->model;
    bool *flags, *is_input;
    DC_CHECK_ALLOC(*is_random = flags = DC_NEW(pool, bool, model->tensors.count));
    DC_CHECK_ALLOC(is_input = DC_NEW(pool, bool, model->tensors.count));
    for (size_t i = 0; i < runner->input_count; i++)
        is_input[runner->tensors[i]] = true;
    for (size_t n = 0; n < model->nodes.count; n++) {
        const dc_node *node = &model->nodes.items[n];
        bool is_node_random = info->is_random_node[n];
        for (uint32_t i = 0; i < node->dependencies.count; i++)
            is_node_random |= flags[node->dependencies.items[i]];
        for (uint32_t i = 0; i < node->outputs.count; i++)
            if (node->outputs.items[i] != DC_NONE && !is_input[node->outputs.items[i]])
                flags[node->outputs.items[i]] = is_node_random;
    }
    return DECREST_OK;
}

/* For the types that have no numeric comparison. */
static bool has_equal_elements(const decrest_tensor *expected, const decrest_tensor *actual)
{
    if (strcmp(expected->type, "string") != 0)
        return memcmp(expected->data, actual->data, expected->size) == 0;
    const char *const *expected_strings = expected->data, *const *actual_strings = actual->data;
    for (size_t i = 0; i < expected->size / expected->element_size; i++)
        if (strcmp(expected_strings[i], actual_strings[i]) != 0)
            return false;
    return true;
}

static void compare_tensors(const decrest_tensor *expected, const decrest_tensor *actual,
                            value_comparison *comparison)
{
    dc_tensor_error *total = &comparison->total;
    dc_type type = {.element = dc_element_from_name(expected->type),
                    .rank = (uint32_t)expected->rank};
    memcpy(type.dims, expected->dims, sizeof type.dims);
    if (strcmp(expected->type, actual->type) != 0 || expected->rank != actual->rank ||
        memcmp(expected->dims, actual->dims, expected->rank * sizeof *actual->dims) != 0) {
        total->error = total->minor_output_error = INFINITY;
    } else if (!expected->size) {
        return;
    } else if (dc_str_is_one_of(dc_str_from_cstr(expected->type), "sequence map")) {
        const decrest_tensor *expected_items = expected->data, *actual_items = actual->data;
        for (int64_t i = 0; i < expected->dims[0]; i++)
            compare_tensors(&expected_items[i], &actual_items[i], comparison);
    } else if (!type.element) {
        total->has_signal = true;
        if (!has_equal_elements(expected, actual))
            total->error = total->minor_output_error = INFINITY;
    } else {
        dc_tensor_error part =
            dc_tensor_error_compute(&type, expected->data, actual->data, comparison->is_quantized);
        total->error = fmax(total->error, part.error);
        total->minor_output_error = fmax(total->minor_output_error, part.minor_output_error);
        total->rms = fmax(total->rms, part.rms);
        total->has_signal |= part.has_signal;
        total->has_nan |= part.has_nan;
        comparison->has_float_elements |= dc_element_is_float(type.element);
    }
}

static decrest_status compare_outputs(dc_pool *pool, const dc_model_info *info,
                                      const dc_runner *runner, const dc_tensor_table *reference,
                                      const dc_tensor_table *table, dc_output_error *result,
                                      decrest_error *err)
{
    const bool *is_random;
    bool has_signal = false, has_unverified_output = false;
    dc_tensor_error *errors;
    double max_rms = 0;
    DC_CHECK_ALLOC(errors = DC_NEW(pool, dc_tensor_error, runner->tensor_count));
    DC_TRY(find_random_tensors(pool, info, runner, &is_random, err));
    for (size_t i = runner->input_count; i < runner->tensor_count; i++) {
        uint32_t t = runner->tensors[i];
        const dc_tensor *tensor = &info->model->tensors.items[t];
        if (is_random[t])
            continue;
        decrest_tensor expected, actual;
        value_comparison comparison = {.is_quantized = info->is_quantized};
        DC_TRY(dc_tensor_from_value(pool, table->ort, "", reference->values[t], &expected, err));
        DC_TRY(dc_tensor_from_value(pool, table->ort, "", table->values[t], &actual, err));
        compare_tensors(&expected, &actual, &comparison);
        errors[i] = comparison.total;
        max_rms = fmax(max_rms, errors[i].rms);
        if (tensor->is_constant)
            continue;
        result->has_deterministic_output = true;
        has_signal |= comparison.total.has_signal;
        /* An integer such as a class index, or a boundary tensor such as an attention mask, may be
         * zero for every input. */
        bool needs_signal =
            tensor->is_output && comparison.has_float_elements && !info->is_zero_tensor[t];
        has_unverified_output |=
            comparison.total.has_nan || (needs_signal && !comparison.total.has_signal);
    }
    for (size_t i = runner->input_count; i < runner->tensor_count; i++) {
        bool is_minor = errors[i].rms * MINOR_OUTPUT_FACTOR <= max_rms;
        result->error =
            fmax(result->error, is_minor ? errors[i].minor_output_error : errors[i].error);
    }
    result->is_conclusive = has_signal && !has_unverified_output;
    return DECREST_OK;
}

double dc_output_error_get_default_tolerance(const dc_model_info *info, const dc_unit *unit)
{
    if (info->is_quantized)
        return 0.15;
    return info->is_half || unit->may_use_float16 ? 0.03 : 1e-3;
}

decrest_status dc_output_error_compute(const dc_model_info *info, const dc_runner *runner,
                                       const dc_tensor_table *reference,
                                       const dc_tensor_table *table, dc_output_error *result,
                                       decrest_error *err)
{
    dc_pool *pool;
    *result = (dc_output_error){0};
    DC_CHECK_ALLOC(pool = dc_pool_new(NULL));
    decrest_status status = compare_outputs(pool, info, runner, reference, table, result, err);
    dc_pool_free(pool);
    return status;
}
