#include "model/partition.h"

#include "onnx/editor.h"
#include "onnx/ort_format.h"
#include "onnx/subgraph.h"
#include "ort/shapes.h"

/* With dynamic inputs, shape inference loses even the rank at the first Reshape. A second inference
 * with every dynamic dimension bound to one size recovers the ranks. */
static decrest_status infer_missing_ranks(dc_pool *scratch_pool, const dc_model *model,
                                          dc_type *types, decrest_error *err)
{
    enum { ASSUMED_DIM_SIZE = 64 };
    const dc_model *static_model;
    const dc_type *static_types;
    DC_TRY(dc_model_bind_all_dims(scratch_pool, model, ASSUMED_DIM_SIZE, &static_model, err));
    DC_TRY(dc_types_infer(scratch_pool, static_model, &static_types, err));
    for (size_t t = 0; t < model->tensors.count; t++) {
        if (types[t].element)
            continue;
        types[t] = static_types[t];
        for (uint32_t axis = 0; axis < types[t].rank; axis++)
            types[t].dims[axis] = -1;
    }
    return DECREST_OK;
}

/* Leaves *partition unchanged on failure. */
static decrest_status cut_model(dc_pool *pool, dc_pool *scratch_pool, const dc_model_info *info,
                                dc_partition *partition, decrest_error *err)
{
    const dc_model *model = info->model;
    const dc_type *inferred_types;
    dc_type *types;
    dc_stages stages;
    DC_TRY(dc_types_infer(scratch_pool, model, &inferred_types, err));
    DC_CHECK_ALLOC(types = dc_pool_copy(pool, inferred_types, model->tensors.count, sizeof *types));
    if (!info->is_static)
        DC_CHECK_ALLOC(infer_missing_ranks(scratch_pool, model, types, err) != DECREST_NO_MEMORY);
    DC_TRY(dc_stages_find(scratch_pool, model, types, &stages, err));
    partition->stages = stages;
    partition->types = stages.count > 1 ? types : NULL;
    return DECREST_OK;
}

decrest_status dc_partition_create(dc_pool *pool, const dc_model_info *info, bool should_cut,
                                   dc_partition *partition, decrest_error *err)
{
    const dc_model *model = info->model;
    *partition =
        (dc_partition){.stages = {.bounds = {0, (uint32_t)model->nodes.count}, .count = 1}};
    if (should_cut && !dc_model_info_get_context(info) &&
        !dc_model_get_ort_format_bytes(model).size) {
        dc_pool *scratch_pool;
        DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
        decrest_status status = cut_model(pool, scratch_pool, info, partition, err);
        dc_pool_free(scratch_pool);
        DC_CHECK_ALLOC(status != DECREST_NO_MEMORY);
    }
    const uint32_t *bounds = partition->stages.bounds;
    for (size_t i = 0; i < partition->stages.count; i++) {
        const dc_node *first = dc_node_range_find_first(model, bounds[i], bounds[i + 1]);
        const dc_node *last = dc_node_range_find_last(model, bounds[i], bounds[i + 1]);
        DC_CHECK_ALLOC(partition->first_nodes[i] = first ? dc_str_copy(pool, first->name) : "");
        DC_CHECK_ALLOC(partition->last_nodes[i] = last ? dc_str_copy(pool, last->name) : "");
    }
    return DECREST_OK;
}

/* A tensor table has one value per tensor, so a runner must not output a required input, or one
 * tensor twice. A graph needs an output, so the first one stays if all are such aliases. */
static decrest_status remove_alias_outputs(dc_pool *pool, const dc_model *model,
                                           const dc_model **result, decrest_error *err)
{
    bool *is_listed;
    size_t removed_count = 0, retained_count = 0, first_index = 0;
    dc_model_editor editor = dc_editor_create(pool, model);
    DC_CHECK_ALLOC(!editor.has_failed);
    DC_CHECK_ALLOC(is_listed = DC_NEW(pool, bool, model->tensors.count));
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        if (field->number != DC_GRAPH_OUTPUT)
            continue;
        uint32_t t = dc_map_get(&model->tensor_ids,
                                dc_wire_get_field(field->payload, DC_VALUE_NAME).payload);
        if (t == DC_NONE)
            continue;
        const dc_tensor *tensor = &model->tensors.items[t];
        bool is_alias = is_listed[t] || (tensor->producer == DC_NONE && !tensor->is_constant);
        is_listed[t] = true;
        retained_count += !is_alias;
        if (is_alias && removed_count++ == 0)
            first_index = i;
        if (is_alias)
            editor.graph_fields.items[i] = (dc_field){0};
    }
    *result = model;
    if (!removed_count)
        return DECREST_OK;
    if (!retained_count)
        editor.graph_fields.items[first_index] = model->graph_fields.items[first_index];
    return dc_editor_build_model(&editor, result, err);
}

decrest_status dc_partition_extract_subgraph(dc_pool *pool, const dc_model_info *info,
                                             const dc_partition *partition,
                                             const dc_subgraph_spec *spec,
                                             const dc_model **subgraph, decrest_error *err)
{
    if (spec->context)
        return remove_alias_outputs(pool, spec->context->model, subgraph, err);
    const dc_model *variant = spec->has_barriers ? info->split_model : info->model;
    const dc_type *types = partition->types;
    uint32_t stage_count = spec->end_stage - spec->first_stage;
    bool binds_shape = spec->shape && !info->is_static;
    if (binds_shape)
        DC_TRY(dc_model_bind_dims(pool, variant, spec->shape->dims, &variant, err));
    if (stage_count == partition->stages.count && (stage_count == 1 || !spec->outputs_boundaries))
        return remove_alias_outputs(pool, variant, subgraph, err);

    if (binds_shape && spec->first_stage) {
        const dc_model *static_model;
        DC_TRY(dc_model_bind_dims(pool, info->model, spec->shape->dims, &static_model, err));
        DC_TRY(dc_types_infer(pool, static_model, &types, err));
    }
    const uint32_t *first_bound = &partition->stages.bounds[spec->first_stage];
    const uint32_t outer_bounds[] = {first_bound[0], first_bound[stage_count]};
    dc_index_span bounds = spec->outputs_boundaries ? (dc_index_span){first_bound, stage_count + 1}
                                                    : (dc_index_span){outer_bounds, 2};
    return dc_stages_extract_subgraph(pool, info->model, variant, types, bounds, subgraph, err);
}
