#include "model/input_sample.h"

struct dc_input_sample {
    dc_pool *pool;
    const dc_model_info *info;
    dc_ort_value **values; /* by input index */
};

/* Creates a sample with empty values. On failure, *sample is NULL or must be freed. */
static decrest_status create_sample(const dc_model_info *info, const dc_ort *ort,
                                    dc_input_sample **sample, decrest_error *err)
{
    dc_pool *pool;
    DC_CHECK_ALLOC(*sample = dc_result_new(sizeof **sample, &pool));
    **sample = (dc_input_sample){.pool = pool, .info = info};
    DC_CHECK_ALLOC((*sample)->values = DC_NEW(pool, dc_ort_value *, info->inputs.count));
    for (size_t i = 0; i < info->inputs.count; i++)
        DC_CHECK_ALLOC((*sample)->values[i] = dc_ort_value_new(pool, ort));
    return DECREST_OK;
}

/* Returns `status`. */
static decrest_status free_on_failure(dc_input_sample **sample, decrest_status status)
{
    if (status != DECREST_OK) {
        dc_input_sample_free(*sample);
        *sample = NULL;
    }
    return status;
}

static decrest_status copy_request(const dc_binding *binding, dc_input_sample **sample,
                                   decrest_error *err)
{
    const dc_binding_options *options = dc_binding_get_options(binding);
    DC_TRY(create_sample(options->info, options->ort, sample, err));
    for (size_t i = 0; i < options->info->inputs.count; i++)
        DC_TRY(dc_binding_copy_input(binding, i, (*sample)->values[i], err));
    return DECREST_OK;
}

decrest_status dc_input_sample_copy_request(const dc_binding *binding, dc_input_sample **sample,
                                            decrest_error *err)
{
    return free_on_failure(sample, copy_request(binding, sample, err));
}

static decrest_status copy_file(const dc_model_info *info, const dc_ort *ort, size_t sample_index,
                                dc_input_sample **sample, decrest_error *err)
{
    DC_TRY(create_sample(info, ort, sample, err));
    for (size_t i = 0; i < info->inputs.count; i++) {
        dc_ort_value *copy = (*sample)->values[i];
        DC_TRY(dc_ort_value_allocate(copy, NULL, &info->samples.inputs.items[i].type, err));
        dc_samples_fill(&info->samples, i, sample_index, copy->data);
    }
    return DECREST_OK;
}

decrest_status dc_input_sample_copy_file(const dc_model_info *info, const dc_ort *ort,
                                         size_t sample_index, dc_input_sample **sample,
                                         decrest_error *err)
{
    return free_on_failure(sample, copy_file(info, ort, sample_index, sample, err));
}

void dc_input_sample_free(dc_input_sample *sample)
{
    decrest_free(sample);
}

void dc_input_sample_fill_table(const dc_input_sample *sample, dc_tensor_table *table)
{
    for (size_t i = 0; i < sample->info->inputs.count; i++)
        table->values[sample->info->graph_io[i].tensor_index] = sample->values[i]->handle;
}

double dc_input_sample_count_elements(const dc_input_sample *sample)
{
    double count = 0;
    for (size_t i = 0; i < sample->info->inputs.count; i++)
        count += (double)dc_type_count_elements(&sample->values[i]->type);
    return count;
}

bool dc_input_sample_has_shape(const dc_input_sample *sample, const dc_exact_shape *shape)
{
    for (size_t i = 0; i < sample->info->inputs.count; i++)
        if (!dc_type_equal(&sample->values[i]->type, &shape->input_types[i]))
            return false;
    return true;
}
