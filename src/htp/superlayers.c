#include "htp/superlayers.h"

/* The last superlayer that an op depends on, through any path and through a path that has a vector
 * op. Each is the superlayer's index plus 1, or 0 if there is none. */
typedef struct {
    size_t via_any_path, via_vector_op;
} superlayer_dependency;

static size_t get_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* `op_dependencies` has the results for all earlier ops. */
static superlayer_dependency propagate_dependency(const superlayer_dependency *op_dependencies,
                                                  const dc_op *op)
{
    superlayer_dependency result = {0};
    for (uint32_t i = 0; i < op->dependencies.count; i++) {
        const superlayer_dependency *predecessor = &op_dependencies[op->dependencies.items[i]];
        result.via_any_path = get_max(result.via_any_path, predecessor->via_any_path);
        result.via_vector_op = get_max(result.via_vector_op, predecessor->via_vector_op);
    }
    if (op->unit == DC_HTP_VECTOR)
        result.via_vector_op = result.via_any_path;
    return result;
}

static void append_tile(dc_superlayer *superlayer, const dc_op *ops, uint32_t op_index)
{
    for (uint32_t i = superlayer->last_op_index + (superlayer->tile_count > 0); i <= op_index; i++)
        superlayer->dram_bytes += ops[i].dram_bytes;
    superlayer->last_op_index = op_index;
    superlayer->tile_count++;
    superlayer->macs += ops[op_index].macs;

    uint32_t node_index = ops[op_index].node_index;
    if (node_index < superlayer->first_node_index)
        superlayer->first_node_index = node_index;
    if (node_index != DC_NONE &&
        (superlayer->last_node_index == DC_NONE || node_index > superlayer->last_node_index))
        superlayer->last_node_index = node_index;
}

decrest_status dc_superlayers_find(dc_pool *pool, const dc_schedule *schedule,
                                   dc_superlayer_list *superlayers, decrest_error *err)
{
    *superlayers = (dc_superlayer_list){0};
    superlayer_dependency *op_dependencies =
        DC_NEW(pool, superlayer_dependency, schedule->ops.count);
    DC_CHECK_ALLOC(op_dependencies);

    size_t next_graph_index = 0;
    bool has_tile_in_graph = false;
    for (uint32_t i = 0; i < schedule->ops.count; i++) {
        const dc_op *op = &schedule->ops.items[i];
        if (dc_schedule_is_graph_start(schedule, next_graph_index, i)) {
            next_graph_index++;
            has_tile_in_graph = false;
        }
        op_dependencies[i] = propagate_dependency(op_dependencies, op);
        if (op->unit != DC_HTP_MATRIX)
            continue;
        if (!has_tile_in_graph || op_dependencies[i].via_vector_op == superlayers->count) {
            dc_superlayer superlayer = {.first_op_index = i,
                                        .last_op_index = i,
                                        .first_node_index = DC_NONE,
                                        .last_node_index = DC_NONE};
            DC_CHECK_ALLOC(DC_PUSH(pool, *superlayers, superlayer));
        }
        has_tile_in_graph = true;
        op_dependencies[i].via_any_path = superlayers->count;
        append_tile(&superlayers->items[superlayers->count - 1], schedule->ops.items, i);
    }
    return DECREST_OK;
}
