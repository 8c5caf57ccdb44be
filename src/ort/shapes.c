#include "ort/shapes.h"

#include "onnx/snapshot.h"
#include "onnx/subgraph.h"
#include "ort/session.h"

/* ONNX Runtime's load time is quadratic in the graph size, so shapes are inferred in slices:
 * consecutive ranges of this many nodes. */
enum { SLICE_NODE_COUNT = 4096 };

typedef struct {
    const dc_ort *ort;
    const dc_model *model;
    dc_type *types;
    dc_tensor_info_list boundary; /* the tensors that later slices take as inputs */
} shape_inference;

/* Extracts a subgraph whose outputs are the tensors that the nodes [first, end) produce. The graph
 * inputs are outputs of the first slice. */
static decrest_status extract_slice(dc_pool *pool, const shape_inference *state,
                                    size_t first_node_index, size_t end_node_index,
                                    const dc_model **slice, decrest_error *err)
{
    dc_string_list output_names = {0};
    for (size_t t = 0; t < state->model->tensors.count; t++) {
        const dc_tensor *tensor = &state->model->tensors.items[t];
        size_t node_index = tensor->producer == DC_NONE ? 0 : tensor->producer;
        if (node_index < first_node_index || node_index >= end_node_index ||
            (tensor->is_constant && !tensor->is_output))
            continue;
        const char *name = dc_str_copy(pool, tensor->name);
        DC_CHECK_ALLOC(name && DC_PUSH(pool, output_names, name));
    }
    return dc_model_extract_subgraph(pool, state->model, &state->boundary, DC_STRINGS(output_names),
                                     slice, err);
}

static decrest_status read_types(dc_pool *pool, shape_inference *state, const dc_model *slice,
                                 decrest_error *err)
{
    /* Basic optimization folds the constants that many shapes depend on. */
    static const char *const config[] = {"session.disable_prepacking=1"};
    dc_session_options options = {.config = {config, 1}, .uses_basic_optimization = true};
    const dc_session *session;
    dc_string_list output_names;
    DC_TRY(dc_model_list_outputs(pool, slice, &output_names, err));
    if (output_names.count)
        DC_TRY(dc_session_open_model(pool, state->ort, slice, &options, &session, err));
    for (size_t i = 0; i < output_names.count; i++) {
        uint32_t tensor =
            dc_map_get(&state->model->tensor_ids, dc_str_from_cstr(output_names.items[i]));
        OrtTypeInfo *info;
        DC_ORT(state->ort, slice->path, SessionGetOutputTypeInfo(session->handle, i, &info));
        DC_TRY(dc_type_from_ort_info(state->ort, info, &state->types[tensor], err));
    }
    return DECREST_OK;
}

/* Adds the outputs of `node` to the boundary of later slices. Scalars and vectors are excluded:
 * they may be shapes, which a slice must recompute in order to fold them. */
static decrest_status extend_boundary(dc_pool *pool, shape_inference *state, const dc_node *node,
                                      decrest_error *err)
{
    for (uint32_t i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i] == DC_NONE || state->types[node->outputs.items[i]].rank < 2)
            return DECREST_OK;
    for (uint32_t i = 0; i < node->outputs.count; i++) {
        const dc_tensor *tensor = dc_node_get_output(state->model, node, i);
        dc_tensor_info info = {dc_str_copy(pool, tensor->name),
                               state->types[node->outputs.items[i]]};
        DC_CHECK_ALLOC(info.name && (tensor->is_constant || DC_PUSH(pool, state->boundary, info)));
    }
    return DECREST_OK;
}

/* Makes the large weights of a snapshot inputs of the slices, so that they are not read. */
static decrest_status add_weights_to_boundary(dc_pool *pool, shape_inference *state,
                                              decrest_error *err)
{
    const dc_model *model = state->model;
    dc_blob_tensor_list weights;
    DC_TRY(dc_snapshot_list_tensors(pool, model, &weights, err));
    for (size_t i = 0; i < weights.count; i++) {
        const dc_tensor_info *info = &weights.items[i].info;
        uint32_t t = dc_map_get(&model->tensor_ids, dc_str_from_cstr(info->name));
        if (info->type.element && !model->tensors.items[t].is_output)
            DC_CHECK_ALLOC(DC_PUSH(pool, state->boundary, *info));
    }
    return DECREST_OK;
}

decrest_status dc_types_infer(dc_pool *pool, const dc_model *model, const dc_type **types,
                              decrest_error *err)
{
    shape_inference state = {.model = model};
    DC_CHECK_ALLOC(state.types = DC_NEW(pool, dc_type, model->tensors.count));
    *types = state.types;
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_TRY(dc_ort_open(pool, NULL, &state.ort, err));
    DC_TRY(add_weights_to_boundary(pool, &state, err));
    for (size_t first_node_index = 0, end_node_index = SLICE_NODE_COUNT;;
         first_node_index = end_node_index, end_node_index += SLICE_NODE_COUNT) {
        dc_pool *scratch_pool;
        const dc_model *slice;
        DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
        DC_TRY(extract_slice(scratch_pool, &state, first_node_index, end_node_index, &slice, err));
        /* Unknown shapes add their producers to a slice. Once that doubles its size, one slice of
         * all remaining nodes is faster. */
        if (slice->nodes.count > (size_t)2 * SLICE_NODE_COUNT) {
            end_node_index = model->nodes.count;
            DC_TRY(
                extract_slice(scratch_pool, &state, first_node_index, end_node_index, &slice, err));
        }
        DC_TRY(read_types(scratch_pool, &state, slice, err));
        dc_pool_free(scratch_pool);
        if (end_node_index >= model->nodes.count)
            break;
        for (size_t n = first_node_index; n < end_node_index; n++)
            DC_TRY(extend_boundary(pool, &state, &model->nodes.items[n], err));
    }
    dc_pool_free(pool);
    return DECREST_OK;
}
