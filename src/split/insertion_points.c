#include "split/insertion_points.h"

#include "base/options.h"
#include "onnx/layers.h"

#include <math.h>

/* Ops that may lie between an insertion point's tensor and the matrix layer that reads it. */
#define PASS_THROUGH_OPS "DequantizeLinear Cast Pad Identity"

enum { MAX_SEARCH_DEPTH = 8, IMAGE_RANK = 4 };

/* A fence gates all rows of one tile of channels, unless that block exceeds this size. */
static const double MAX_BLOCK_BYTES = 524288;

/* The number of small ops around a pause. Each costs the vector unit's fixed overhead. */
static const double FENCE_OP_COUNT = 10;

/* A tensor above this fraction of on-chip memory is produced and consumed a few rows at a time. A
 * pause that waited for its last row would reorder those layers. */
static const double RESIDENT_FRACTION = 0.5;

/* The minimum time between two points inside a layer's rows, in time constants of the supply. */
static const double MIN_STRIP_TIME_CONSTANTS = 0.25;

/* The approximate duration of one group of output channels, in time constants of the supply. */
static const double CHANNEL_GROUP_TIME_CONSTANTS = 0.17;
enum { CHANNEL_GROUP_ALIGNMENT = 2 * DC_TILE_CHANNELS };

/* Appends to `layers` the matrix layers whose first input is `tensor`, directly or through
 * PASS_THROUGH_OPS. With `includes_dependents`, it follows every op and every input. */
static decrest_status collect_layers(dc_pool *pool, const dc_model *model,
                                     const dc_layer_index *layer_index, const dc_tensor *tensor,
                                     bool includes_dependents, int depth, dc_index_list *layers,
                                     decrest_error *err)
{
    for (uint32_t i = 0; tensor && depth < MAX_SEARCH_DEPTH && i < tensor->consumers.count; i++) {
        uint32_t consumer = tensor->consumers.items[i];
        const dc_node *node = &model->nodes.items[consumer];
        bool should_follow = includes_dependents || dc_node_get_input(model, node, 0) == tensor;
        if (should_follow && layer_index->layers[consumer].tiles.count)
            DC_CHECK_ALLOC(DC_PUSH(pool, *layers, consumer));
        else if (should_follow && (includes_dependents || dc_node_has_op(node, PASS_THROUGH_OPS)))
            DC_TRY(collect_layers(pool, model, layer_index, dc_node_get_output(model, node, 0),
                                  includes_dependents, depth + 1, layers, err));
    }
    return DECREST_OK;
}

static bool has_bias_to_gate(const dc_model *model, const dc_tensor *tensor)
{
    for (uint32_t i = 0; i < tensor->consumers.count; i++)
        if (dc_layer_find_bias(model, &model->nodes.items[tensor->consumers.items[i]]).node)
            return true;
    return false;
}

/* Sets the fence's kind, trigger and gated block. Returns the bytes that its gate reads and
 * writes. */
static double configure_fence(const dc_baseline *baseline, const dc_node *layer,
                              dc_barrier_spec *fence)
{
    const dc_type *type = &fence->type;
    bool is_image = type->rank == IMAGE_RANK && !dc_node_has_op(layer, "Gemm MatMul");
    double tensor_bytes = dc_type_compute_npu_bytes(type), block_bytes = tensor_bytes;

    /* The compiler reshapes a tensor of rank 3, so a slice of it costs more than the full
     * tensor. */
    if (type->rank == 2 || type->rank == IMAGE_RANK) {
        fence->channel_axis = is_image ? DC_CHANNEL_AXIS : type->rank - 1;
        block_bytes *= fmin(1, (double)DC_TILE_CHANNELS / (double)type->dims[fence->channel_axis]);
    }
    if (type->rank == 2)
        block_bytes *= (double)DC_TILE_ROWS; /* its one row is padded to a tile */
    if (is_image && (fence->first_row || block_bytes > MAX_BLOCK_BYTES ||
                     tensor_bytes > RESIDENT_FRACTION * baseline->devices->on_chip_bytes)) {
        fence->end_row = fence->first_row + DC_TILE_ROWS;
        block_bytes *= fmin(1, (double)DC_TILE_ROWS / (double)type->dims[DC_ROW_AXIS]);
    }
    fence->waits_for_all_rows = is_image && !fence->end_row;
    if (!fence->first_row &&
        has_bias_to_gate(baseline->model, &baseline->model->tensors.items[fence->tensor]))
        fence->kind = DC_FENCE_ON_BIAS;
    fence->waits_for_all_rows |=
        type->rank == 3 && fence->kind == DC_FENCE_ON_BIAS && dc_node_has_op(layer, "MatMul");
    return fence->kind == DC_FENCE_ON_BLOCK ? 2 * block_bytes : 0;
}

static dc_insertion_point create_point(const dc_baseline *baseline,
                                       const dc_layer_index *layer_index, uint32_t tensor_index,
                                       uint32_t first_row, dc_index_list layers)
{
    const dc_type *type = &baseline->types[tensor_index];
    const dc_device *device = baseline->devices;
    uint32_t producer = baseline->model->tensors.items[tensor_index].producer;
    dc_insertion_point point = {
        .fence = {.tensor = tensor_index, .type = *type, .first_row = first_row},
        .layers = layers,
        .producer_layer = producer == DC_NONE ? DC_NONE : layer_index->layer_nodes[producer],
        .work_fraction =
            type->rank == IMAGE_RANK ? fmin(1, first_row / (double)type->dims[DC_ROW_AXIS]) : 0,
        /* An 8-bit Softmax is padded, and moves as many bytes as a 16-bit one. */
        .step_s = dc_estimate_softmax_step_s(device, DC_PAUSE_STEP_ELEMENTS * DC_MAX_STEPS_PER_OP,
                                             sizeof(uint16_t)) /
                  (double)DC_MAX_STEPS_PER_OP,
    };
    const dc_node *layer = layers.count ? &baseline->model->nodes.items[layers.items[0]] : NULL;
    point.gate_s = (configure_fence(baseline, layer, &point.fence) +
                    FENCE_OP_COUNT * device->vector_overhead_bytes) /
                   device->vector_bytes_per_s;
    return point;
}

static dc_insertion_point create_channel_point(const dc_insertion_point *boundary,
                                               uint32_t *layer_node, uint32_t first_channel,
                                               const dc_type *output_type)
{
    dc_insertion_point point = *boundary;
    point.layers = (dc_index_list){.items = layer_node, .count = 1, .capacity = 1};
    point.fence.kind = DC_FENCE_IN_LAYER;
    point.fence.layer = *layer_node;
    point.fence.first_channel = first_channel;
    point.work_fraction = output_type->rank > 1
                              ? fmin(1, first_channel / (double)output_type->dims[DC_CHANNEL_AXIS])
                              : 0;
    return point;
}

decrest_status dc_insertion_points_add(dc_pool *pool, const dc_baseline *baseline,
                                       dc_explicit_point explicit_point,
                                       dc_insertion_points *points, decrest_error *err)
{
    uint32_t tensor_index = explicit_point.tensor;
    const dc_model *model = baseline->model;
    dc_index_list layers = {0};
    const dc_tensor *tensor = &model->tensors.items[tensor_index];
    DC_TRY(collect_layers(pool, model, &points->layer_index, tensor, false, 0, &layers, err));
    if (!layers.count)
        DC_TRY(collect_layers(pool, model, &points->layer_index, tensor, true, 0, &layers, err));
    dc_insertion_point point = create_point(baseline, &points->layer_index, tensor_index,
                                            explicit_point.first_row, layers);
    if (explicit_point.first_channel && layers.count)
        point = create_channel_point(
            &point, layers.items, explicit_point.first_channel,
            &baseline->types[model->nodes.items[layers.items[0]].outputs.items[0]]);
    DC_CHECK_ALLOC(DC_PUSH(pool, points->list, point));
    return DECREST_OK;
}

/* Adds points between the rows of a convolution that is long, or is interleaved with adjacent
 * layers. `boundary` is the point before the layer. */
static decrest_status add_row_points(dc_pool *pool, const dc_baseline *baseline,
                                     dc_insertion_point boundary, dc_insertion_points *points,
                                     decrest_error *err)
{
    const dc_time_span *spans = baseline->loads->spans;
    const dc_node *layer = &baseline->model->nodes.items[boundary.layers.items[0]];
    if (boundary.fence.type.rank != IMAGE_RANK || !dc_node_has_op(layer, "Conv ConvTranspose"))
        return DECREST_OK;
    double previous_s =
        spans[dc_insertion_point_find_tile(&boundary, &points->layer_index)].start_s;
    for (uint32_t row = DC_TILE_ROWS; row < boundary.fence.type.dims[DC_ROW_AXIS];
         row += DC_TILE_ROWS) {
        dc_insertion_point point = create_point(baseline, &points->layer_index,
                                                boundary.fence.tensor, row, boundary.layers);
        double time_s = spans[dc_insertion_point_find_tile(&point, &points->layer_index)].start_s;
        if (time_s - previous_s < MIN_STRIP_TIME_CONSTANTS * baseline->devices->smoothing_s)
            continue;
        DC_CHECK_ALLOC(DC_PUSH(pool, points->list, point));
        previous_s = time_s;
    }
    return DECREST_OK;
}

/* Adds points between the output channels of a long Conv whose input and output stay in on-chip
 * memory. `boundary` is the point before the layer. */
static decrest_status add_channel_points(dc_pool *pool, const dc_baseline *baseline,
                                         dc_insertion_point boundary, dc_insertion_points *points,
                                         decrest_error *err)
{
    const dc_model *model = baseline->model;
    const dc_device *device = baseline->devices;
    if (!boundary.fence.waits_for_all_rows || boundary.fence.type.rank != IMAGE_RANK)
        return DECREST_OK;
    for (size_t i = 0; i < boundary.layers.count; i++) {
        const dc_node *node = &model->nodes.items[boundary.layers.items[i]];
        const dc_layer_work *work = &points->layer_index.layers[boundary.layers.items[i]];
        double matrix_s = 0;
        for (size_t k = 0; k < work->tiles.count; k++) {
            dc_time_span span = baseline->loads->spans[work->tiles.items[k]];
            matrix_s += span.end_s - span.start_s;
        }
        double group_count = round(matrix_s / (CHANNEL_GROUP_TIME_CONSTANTS * device->smoothing_s));
        if (group_count < 2 || node->inputs.items[0] != boundary.fence.tensor ||
            !dc_layer_find_chain(model, node).count)
            continue;
        const dc_type *type = &baseline->types[node->outputs.items[0]];
        if (type->rank != IMAGE_RANK || !dc_type_is_static(type) ||
            dc_type_compute_npu_bytes(type) > RESIDENT_FRACTION * device->on_chip_bytes)
            continue;
        double channel_count = (double)type->dims[DC_CHANNEL_AXIS];
        uint32_t stride = CHANNEL_GROUP_ALIGNMENT * (uint32_t)ceil(channel_count / group_count /
                                                                   (double)CHANNEL_GROUP_ALIGNMENT);
        for (uint32_t channel = stride; channel + DC_TILE_CHANNELS <= type->dims[DC_CHANNEL_AXIS];
             channel += stride)
            DC_CHECK_ALLOC(
                DC_PUSH(pool, points->list,
                        create_channel_point(&boundary, &boundary.layers.items[i], channel, type)));
    }
    return DECREST_OK;
}

static bool can_take_barrier(const dc_baseline *baseline, const dc_tensor *tensor)
{
    const dc_type *type = &baseline->types[tensor - baseline->model->tensors.items];
    const dc_node *producer = dc_tensor_get_producer(baseline->model, tensor);
    return producer && !tensor->is_constant && tensor->consumers.count && dc_type_is_static(type) &&
           dc_type_count_elements(type) &&
           (dc_element_is_float(type->element) || dc_node_has_op(producer, "QuantizeLinear"));
}

decrest_status dc_insertion_points_find(dc_pool *pool, const dc_baseline *baseline,
                                        dc_insertion_points *points, decrest_error *err)
{
    const dc_model *model = baseline->model;
    bool *is_on_cpu;
    *points = (dc_insertion_points){0};
    DC_TRY(dc_layer_index_create(pool, model, baseline->compiled, baseline->devices,
                                 &points->layer_index, err));
    DC_CHECK_ALLOC(is_on_cpu = DC_NEW(pool, bool, model->nodes.count));
    for (size_t s = 0; s < baseline->soc_count; s++)
        for (size_t i = 0; i < baseline->compiled[s].cpu_nodes.count; i++)
            is_on_cpu[baseline->compiled[s].cpu_nodes.items[i]] = true;

    for (size_t n = 0; n < model->nodes.count; n++) {
        const dc_node *node = &model->nodes.items[n];
        for (uint32_t i = 0; i < node->outputs.count; i++) {
            const dc_tensor *tensor = dc_node_get_output(model, node, i);
            if (!tensor || is_on_cpu[n] || dc_node_has_op(node, PASS_THROUGH_OPS) ||
                !can_take_barrier(baseline, tensor) ||
                !dc_tensor_find_producer_before_qdq(model, tensor))
                continue;
            dc_index_list layers = {0};
            DC_TRY(
                collect_layers(pool, model, &points->layer_index, tensor, false, 0, &layers, err));
            if (!layers.count)
                continue;
            dc_insertion_point point =
                create_point(baseline, &points->layer_index, node->outputs.items[i], 0, layers);
            DC_CHECK_ALLOC(DC_PUSH(pool, points->list, point));
            size_t insertion_point_count = points->list.count;
            DC_TRY(add_channel_points(pool, baseline, point, points, err));
            if (points->list.count == insertion_point_count)
                DC_TRY(add_row_points(pool, baseline, point, points, err));
        }
    }
    return DECREST_OK;
}

uint32_t dc_insertion_point_find_tile(const dc_insertion_point *point,
                                      const dc_layer_index *layer_index)
{
    uint32_t first_tile = DC_NONE;
    for (size_t i = 0; i < point->layers.count; i++) {
        uint32_t tile =
            dc_layer_index_find_tile(layer_index, point->layers.items[i], point->work_fraction);
        first_tile = tile < first_tile ? tile : first_tile;
    }
    return first_tile;
}

/* A fence that waits for all rows moves its producer's remaining tiles ahead of the consumers'
 * first tiles. Returns the op index at which the original schedule has done that much more work
 * than at `first_tile`. */
static uint32_t find_reordered_tile(const dc_insertion_point *point,
                                    const dc_layer_index *layer_index, uint32_t first_tile)
{
    const dc_op *ops = layer_index->schedule->ops.items;
    const dc_index_list *producer_tiles = &layer_index->layers[point->producer_layer].tiles;
    double remaining_macs = 0;
    for (size_t i = producer_tiles->count; i-- > 0 && producer_tiles->items[i] > first_tile;)
        remaining_macs += ops[producer_tiles->items[i]].macs;
    uint32_t tile = first_tile;
    for (; remaining_macs > 0 && tile + 1 < layer_index->schedule->ops.count; tile++)
        remaining_macs -= ops[tile].macs;
    return tile;
}

decrest_status dc_insertion_points_locate(dc_pool *pool, const dc_insertion_points *points,
                                          const dc_layer_index *layer_index,
                                          const dc_time_span *spans, double **times_s,
                                          decrest_error *err)
{
    DC_CHECK_ALLOC(*times_s = DC_NEW(pool, double, points->list.count));
    for (size_t i = 0; i < points->list.count; i++) {
        const dc_insertion_point *point = &points->list.items[i];
        uint32_t tile = dc_insertion_point_find_tile(point, layer_index), op_index = tile;
        if (tile != DC_NONE && !point->fence.end_row && !point->fence.first_channel &&
            point->producer_layer != DC_NONE)
            op_index = find_reordered_tile(point, layer_index, tile);
        (*times_s)[i] = tile == DC_NONE    ? NAN
                        : op_index == tile ? spans[tile].start_s
                                           : spans[op_index - 1].end_s;
    }
    return DECREST_OK;
}

/* The quantized tensor if `tensor` is the output of a DequantizeLinear, or is read only by a
 * QuantizeLinear. Otherwise `tensor`. */
static const dc_tensor *find_quantized_form(const dc_model *model, const dc_tensor *tensor)
{
    const dc_node *producer = dc_tensor_get_producer(model, tensor);
    const dc_node *quantizer = dc_tensor_find_quantizer(
        model, dc_node_has_op(producer, "DequantizeLinear") ? dc_node_get_input(model, producer, 0)
                                                            : tensor);
    if (!quantizer)
        quantizer = dc_tensor_get_sole_consumer(model, tensor);
    const dc_tensor *quantized_tensor = dc_node_has_op(quantizer, "QuantizeLinear")
                                            ? dc_node_get_output(model, quantizer, 0)
                                            : NULL;
    return quantized_tensor ? quantized_tensor : tensor;
}

decrest_status dc_baseline_find_tensor(const dc_baseline *baseline, const char *name,
                                       uint32_t *tensor_index, decrest_error *err)
{
    const dc_model *model = baseline->model;
    uint32_t index = dc_map_get(&model->tensor_ids, dc_str_from_cstr(name));
    const dc_tensor *tensor = index == DC_NONE ? NULL : &model->tensors.items[index];
    /* In reverse order, because a module's output is that of its last node. */
    for (size_t n = model->nodes.count; !tensor && n-- > 0;) {
        const dc_node *node = &model->nodes.items[n];
        if (dc_str_equal_cstr(node->name, name) ||
            dc_str_equal_cstr(dc_node_get_layer_name(node), name))
            tensor = dc_node_get_output(model, node, 0);
    }
    if (!tensor)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: %s is \"%s\", but the main graph has no tensor or node with that name; "
                       "`decrest scan` finds the insertion points",
                       model->path, DC_OPTION(at), name);
    tensor = find_quantized_form(model, tensor);
    *tensor_index = (uint32_t)(tensor - model->tensors.items);
    if (!can_take_barrier(baseline, tensor))
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: %s is \"%s\"; expected a non-constant float or quantized tensor "
                       "between two nodes, with a static shape and a rank of at most %d; `decrest "
                       "scan` finds the insertion points",
                       model->path, DC_OPTION(at), name, DC_MAX_RANK);
    return DECREST_OK;
}

decrest_status dc_tensor_describe(dc_pool *pool, const dc_model *model, uint32_t tensor_index,
                                  decrest_place *place, decrest_error *err)
{
    const dc_tensor *tensor = &model->tensors.items[tensor_index];
    const dc_node *source = dc_tensor_find_producer_before_qdq(model, tensor);
    DC_CHECK_ALLOC(place->tensor = dc_str_copy(pool, tensor->name));
    DC_CHECK_ALLOC(place->after =
                       source ? dc_str_copy(pool, dc_node_get_layer_name(source)) : place->tensor);
    return DECREST_OK;
}
