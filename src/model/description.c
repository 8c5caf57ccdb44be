#include "model/description.h"

#include "ort/description.h"

/* Stores the address of each of `values` at the index of its tensor. */
static void index_values(const dc_model *model, const decrest_value_info *values, size_t count,
                         const decrest_value_info **values_by_tensor)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t t = dc_map_get(&model->tensor_ids, dc_str_from_cstr(values[i].name));
        if (t != DC_NONE)
            values_by_tensor[t] = &values[i];
    }
}

/* A session omits the outputs that are aliases, and may have another order than the model. */
decrest_status dc_model_describe(dc_pool *pool, const dc_model_info *info,
                                 const dc_session *session, decrest_description *description,
                                 decrest_error *err)
{
    const dc_model *model = info->model;
    size_t output_end = info->inputs.count + info->output_count;
    size_t count = output_end + info->overridable_count;
    const decrest_value_info **values_by_tensor;
    decrest_value_info *values;
    dc_pool *scratch_pool;
    DC_TRY(dc_session_describe(pool, session, description, err));
    DC_CHECK_ALLOC(values = DC_NEW(pool, decrest_value_info, count));
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(values_by_tensor =
                       DC_NEW(scratch_pool, const decrest_value_info *, model->tensors.count));
    index_values(model, description->outputs, description->output_count, values_by_tensor);
    index_values(model, description->inputs, description->input_count, values_by_tensor);
    index_values(model, description->initializers, description->initializer_count,
                 values_by_tensor);
    for (size_t i = 0; i < count; i++) {
        const dc_graph_io *io = &info->graph_io[i];
        const decrest_value_info *value = values_by_tensor[io->tensor_index];
        values[i] = value ? *value : (decrest_value_info){.name = io->info.name, .type = "opaque"};
    }
    dc_pool_free(scratch_pool);
    description->inputs = values;
    description->input_count = info->inputs.count;
    description->outputs = values + info->inputs.count;
    description->output_count = info->output_count;
    description->initializers = values + output_end;
    description->initializer_count = info->overridable_count;
    return DECREST_OK;
}
