#include "onnx/stages.h"

#include "onnx/random_ops.h"

#define COMPUTE_OPS                                                                                \
    "Conv ConvTranspose Gemm MatMul QLinearConv QLinearMatMul MatMulInteger MatMulNBits LSTM GRU " \
    "Attention MultiHeadAttention"

enum { UNIFORM_STAGE_COUNT = 8, ASSUMED_DYNAMIC_DIM = 64 };

/* A candidate stage boundary. Point n is just before node n. A tensor crosses it if the tensor is
 * produced before it and consumed after it. */
typedef struct {
    double crossing_bytes;
    int blocking_tensor_count; /* crossing tensors that must stay within one stage */
    bool is_selected;
} cut_point;

static bool depends_on_input(const dc_model *model, const dc_node *node)
{
    for (uint32_t i = 0; i < node->dependencies.count; i++)
        if (!model->tensors.items[node->dependencies.items[i]].is_constant)
            return true;
    return false;
}

const dc_node *dc_node_range_find_first(const dc_model *model, uint32_t first, uint32_t end)
{
    for (; first < end; first++)
        if (depends_on_input(model, &model->nodes.items[first]))
            return &model->nodes.items[first];
    return NULL;
}

const dc_node *dc_node_range_find_last(const dc_model *model, uint32_t first, uint32_t end)
{
    for (; end > first; end--)
        if (depends_on_input(model, &model->nodes.items[end - 1]))
            return &model->nodes.items[end - 1];
    return NULL;
}

/* 0 if `tensor` has no consumer. */
static uint32_t get_last_consumer(const dc_tensor *tensor)
{
    dc_index_span consumers = tensor->consumers;
    return consumers.count ? consumers.items[consumers.count - 1] : 0;
}

decrest_status dc_node_range_list_outputs(dc_pool *pool, const dc_model *model, uint32_t first,
                                          uint32_t end, dc_index_list *tensors, decrest_error *err)
{
    *tensors = (dc_index_list){0};
    for (uint32_t t = 0; t < model->tensors.count; t++) {
        const dc_tensor *tensor = &model->tensors.items[t];
        bool is_range_output = tensor->is_constant
                                   ? tensor->is_output && end == model->nodes.count
                                   : tensor->producer >= first && tensor->producer < end &&
                                         (tensor->is_output || get_last_consumer(tensor) >= end);
        if (is_range_output)
            DC_CHECK_ALLOC(DC_PUSH(pool, *tensors, t));
    }
    return DECREST_OK;
}

/* Shape tensors must stay inside a stage, where a compiler can fold them, and a quantized op must
 * stay with its DequantizeLinear and QuantizeLinear nodes. */
static bool can_cross_stages(const dc_model *model, const dc_tensor *tensor, const dc_type *type)
{
    for (uint32_t i = 0; i < tensor->consumers.count; i++)
        if (dc_node_has_op(&model->nodes.items[tensor->consumers.items[i]], "QuantizeLinear"))
            return false;
    return type->element && type->element != DC_INT64 && type->element != DC_INT32 &&
           !dc_node_has_op(dc_tensor_get_producer(model, tensor), "DequantizeLinear");
}

/* Marks both ends of each tensor's live range, and then takes the prefix sums. */
static void count_crossing_tensors(const dc_model *model, const dc_type *types,
                                   const bool *is_random_node, cut_point *points)
{
    for (size_t t = 0; t < model->tensors.count; t++) {
        const dc_tensor *tensor = &model->tensors.items[t];
        if (tensor->producer == DC_NONE || !tensor->consumers.count)
            continue;
        /* Each stage recomputes its constants, so random ones would differ between stages. */
        bool is_random = tensor->is_constant && is_random_node[tensor->producer];
        if (tensor->is_constant && !is_random)
            continue;
        double bytes = (double)dc_element_get_size(types[t].element);
        for (uint32_t axis = 0; axis < types[t].rank; axis++)
            bytes *= (double)(types[t].dims[axis] < 0 ? ASSUMED_DYNAMIC_DIM : types[t].dims[axis]);
        bool is_blocking = !can_cross_stages(model, tensor, &types[t]);
        cut_point *begin = &points[tensor->producer + 1];
        cut_point *end = &points[is_random ? model->nodes.count : get_last_consumer(tensor) + 1];
        begin->crossing_bytes += bytes;
        begin->blocking_tensor_count += is_blocking;
        end->crossing_bytes -= bytes;
        end->blocking_tensor_count -= is_blocking;
    }
    for (size_t n = 1; n <= model->nodes.count; n++) {
        points[n].crossing_bytes += points[n - 1].crossing_bytes;
        points[n].blocking_tensor_count += points[n - 1].blocking_tensor_count;
    }
}

/* Selects the point with the fewest crossing bytes near each multiple of 1 / UNIFORM_STAGE_COUNT of
 * the COMPUTE_OPS. A cut lies only before the first node of a layer, so that it prevents no
 * operator fusion. */
static void select_uniform_cuts(const dc_model *model, cut_point *points)
{
    size_t total_count = 0, preceding_count = 0;
    for (size_t n = 0; n < model->nodes.count; n++)
        total_count += dc_node_has_op(&model->nodes.items[n], COMPUTE_OPS);
    cut_point *best_points[UNIFORM_STAGE_COUNT + 1] = {0};
    for (size_t n = 0; total_count && n < model->nodes.count; n++) {
        const dc_node *node = &model->nodes.items[n];
        cut_point **best_point =
            &best_points[(preceding_count * UNIFORM_STAGE_COUNT + total_count / 2) / total_count];
        if (preceding_count && !points[n].blocking_tensor_count && depends_on_input(model, node) &&
            dc_node_has_op(node, COMPUTE_OPS " LayerNormalization DequantizeLinear") &&
            (!*best_point || points[n].crossing_bytes < (*best_point)->crossing_bytes))
            *best_point = &points[n];
        preceding_count += dc_node_has_op(node, COMPUTE_OPS);
    }
    for (size_t i = 1; i < UNIFORM_STAGE_COUNT; i++)
        if (best_points[i])
            best_points[i]->is_selected = true;
}

/* If node *first is an Erf, extends the range to the decomposed GELU: a Div before the Erf, and an
 * Add and two Muls after it. */
static void extend_to_gelu(const dc_model *model, uint32_t *first, uint32_t *end)
{
    const dc_node *nodes = model->nodes.items;
    const dc_node *previous_node = dc_node_range_find_last(model, 0, *first);
    if (!dc_node_has_op(&nodes[*first], "Erf"))
        return;
    if (dc_node_has_op(previous_node, "Div Mul"))
        *first = (uint32_t)(previous_node - nodes);
    for (int i = 0; i < 3; i++) {
        const dc_node *next_node =
            dc_node_range_find_first(model, *end, (uint32_t)model->nodes.count);
        if (dc_node_has_op(next_node, "Add Mul"))
            *end = (uint32_t)(next_node - nodes) + 1;
    }
}

/* Puts each node among `ops` into a separate stage, unless that could exceed DC_MAX_STAGES. */
static void isolate_ops(const dc_model *model, const char *ops, cut_point *points)
{
    size_t cut_count = 0;
    for (size_t n = 0; n < model->nodes.count; n++)
        cut_count += points[n].is_selected + 2u * dc_node_has_op(&model->nodes.items[n], ops);
    for (uint32_t n = 0; cut_count < DC_MAX_STAGES && n < model->nodes.count; n++) {
        uint32_t first = n, end = n + 1;
        if (!dc_node_has_op(&model->nodes.items[n], ops))
            continue;
        extend_to_gelu(model, &first, &end);
        if (!points[first].blocking_tensor_count && !points[end].blocking_tensor_count)
            points[first].is_selected = points[end].is_selected = true;
    }
}

decrest_status dc_stages_find(dc_pool *pool, const dc_model *model, const dc_type *types,
                              dc_stages *stages, decrest_error *err)
{
    uint32_t node_count = (uint32_t)model->nodes.count;
    cut_point *points;
    DC_CHECK_ALLOC(points = DC_NEW(pool, cut_point, node_count + 1));
    const bool *is_random_node;
    DC_TRY(dc_model_find_random_nodes(pool, model, &is_random_node, err));
    count_crossing_tensors(model, types, is_random_node, points);
    select_uniform_cuts(model, points);
    isolate_ops(model, "Softmax", points);
    isolate_ops(model, "Gelu FastGelu BiasGelu Erf", points);

    /* Each stage must have an output. */
    dc_index_list outputs;
    *stages = (dc_stages){0};
    for (uint32_t n = 1; n < node_count; n++) {
        if (!points[n].is_selected || !dc_node_range_find_first(model, n, node_count))
            continue;
        DC_TRY(dc_node_range_list_outputs(pool, model, stages->bounds[stages->count], n, &outputs,
                                          err));
        if (outputs.count)
            stages->bounds[++stages->count] = n;
    }
    /* Merge trailing stages of dead nodes into the last stage that has a graph output. */
    for (; stages->count; stages->count--) {
        DC_TRY(dc_node_range_list_outputs(pool, model, stages->bounds[stages->count], node_count,
                                          &outputs, err));
        if (outputs.count)
            break;
    }
    stages->bounds[++stages->count] = node_count;
    return DECREST_OK;
}
