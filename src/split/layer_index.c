#include "split/layer_index.h"

#include "onnx/barriers.h"
#include "onnx/layers.h"

/* A call to a local function, or a custom operator, may contain matrix work. */
static bool is_matrix_layer(const dc_node *node)
{
    return dc_node_has_op(node, DC_MATRIX_OPS " Einsum") ||
           (node->domain.size && !dc_node_has_op(node, "QuantizeLinear DequantizeLinear Gelu"));
}

static void assign_layers(const dc_model *model, uint32_t *layer_nodes)
{
    for (uint32_t n = 0; n < model->nodes.count; n++) {
        const dc_node *node = &model->nodes.items[n];
        layer_nodes[n] = is_matrix_layer(node) ? n : DC_NONE;
        for (uint32_t i = 0; layer_nodes[n] != n && i < node->dependencies.count; i++) {
            const dc_tensor *input = &model->tensors.items[node->dependencies.items[i]];
            uint32_t layer = input->producer == DC_NONE ? DC_NONE : layer_nodes[input->producer];
            if (layer != DC_NONE && (layer_nodes[n] == DC_NONE || layer > layer_nodes[n]))
                layer_nodes[n] = layer;
        }
    }
}

/* Barriers shift the nodes' indices, so the two models are matched by node name. */
static decrest_status map_layers(dc_pool *pool, const dc_model *model, const dc_model *split_model,
                                 const uint32_t *layer_nodes, uint32_t *split_layers,
                                 decrest_error *err)
{
    dc_map layer_by_name = {.pool = pool};
    for (size_t n = 0; n < model->nodes.count; n++)
        if (layer_nodes[n] != DC_NONE)
            DC_CHECK_ALLOC(dc_map_put(&layer_by_name, model->nodes.items[n].name, layer_nodes[n]));
    for (size_t n = 0; n < split_model->nodes.count; n++) {
        dc_str name = split_model->nodes.items[n].name;
        if (dc_str_has_prefix(name, DC_BARRIER_PREFIX))
            dc_str_skip_past(&name, DC_BARRIER_COPY);
        split_layers[n] = dc_map_get(&layer_by_name, name);
    }
    return DECREST_OK;
}

decrest_status dc_layer_index_create(dc_pool *pool, const dc_model *model,
                                     const dc_compilation *compiled, const dc_device *device,
                                     dc_layer_index *index, decrest_error *err)
{
    uint32_t *split_layers;
    *index = (dc_layer_index){.schedule = &compiled->schedule};
    DC_CHECK_ALLOC(index->layer_nodes = DC_NEW(pool, uint32_t, model->nodes.count));
    DC_CHECK_ALLOC(index->layers = DC_NEW(pool, dc_layer_work, model->nodes.count));
    DC_CHECK_ALLOC(split_layers = DC_NEW(pool, uint32_t, compiled->model->nodes.count));
    assign_layers(model, index->layer_nodes);
    DC_TRY(map_layers(pool, model, compiled->model, index->layer_nodes, split_layers, err));

    for (uint32_t i = 0; i < compiled->schedule.ops.count; i++) {
        const dc_op *op = &compiled->schedule.ops.items[i];
        if (op->node_index == DC_NONE || split_layers[op->node_index] == DC_NONE)
            continue;
        dc_layer_work *layer = &index->layers[split_layers[op->node_index]];
        layer->dram_bytes += op->dram_bytes;
        layer->busy_s += dc_op_estimate_duration_s(device, op);
        layer->macs += op->macs;
        if (op->unit == DC_HTP_MATRIX)
            DC_CHECK_ALLOC(DC_PUSH(pool, layer->tiles, i));
    }
    return DECREST_OK;
}

uint32_t dc_layer_index_find_tile(const dc_layer_index *index, uint32_t node_index, double fraction)
{
    const dc_layer_work *layer = &index->layers[node_index];
    double remaining_macs = fraction * layer->macs;
    uint32_t tile = DC_NONE;
    for (size_t i = 0; i < layer->tiles.count && remaining_macs >= 0; i++) {
        tile = layer->tiles.items[i];
        remaining_macs -= index->schedule->ops.items[tile].macs;
    }
    return tile;
}
