#include "split/overhead.h"

#include "split/layer_index.h"

#include <math.h>

/* Sets barrier_by_node[n] to the last barrier before node n of the baseline, or else to the first
 * barrier. The array has one more item than there are nodes. */
static void assign_barriers(const dc_model *model, const dc_split_build *build,
                            uint32_t *barrier_by_node)
{
    uint32_t first_node_index = DC_NONE, barrier_index = 0;
    memset(barrier_by_node, 0xff, (model->nodes.count + 1) * sizeof *barrier_by_node); /* DC_NONE */
    for (uint32_t i = 0; i < build->barriers.count; i++) {
        dc_str name = build->model->tensors.items[build->barriers.items[i].tensor].name;
        uint32_t node_index =
            model->tensors.items[dc_map_get(&model->tensor_ids, name)].producer + 1;
        barrier_by_node[node_index] = i;
        if (node_index < first_node_index) {
            first_node_index = node_index;
            barrier_index = i;
        }
    }
    for (size_t n = 0; n < model->nodes.count; n++) {
        if (barrier_by_node[n] != DC_NONE)
            barrier_index = barrier_by_node[n];
        barrier_by_node[n] = barrier_index;
    }
}

decrest_status dc_overhead_attribute(dc_pool *pool, const dc_baseline *baseline,
                                     const dc_split_build *build, dc_overhead_kind kind,
                                     double *overheads, decrest_error *err)
{
    const dc_model *model = baseline->model;
    uint32_t *barrier_by_node;
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(barrier_by_node = DC_NEW(pool, uint32_t, model->nodes.count + 1));
    assign_barriers(model, build, barrier_by_node);
    memset(overheads, 0, build->barriers.count * sizeof *overheads);
    for (size_t s = 0; s < baseline->soc_count; s++) {
        const dc_device *device = &baseline->devices[s];
        dc_layer_index before, after;
        DC_TRY(dc_layer_index_create(pool, model, &baseline->compiled[s], device, &before, err));
        DC_TRY(dc_layer_index_create(pool, model, &build->compiled[s], device, &after, err));
        for (size_t n = 0; n < model->nodes.count; n++)
            overheads[barrier_by_node[n]] +=
                kind == DC_DRAM_OVERHEAD ? after.layers[n].dram_bytes - before.layers[n].dram_bytes
                                         : after.layers[n].busy_s - before.layers[n].busy_s;
    }
    for (uint32_t i = 0; i < build->barriers.count; i++)
        overheads[i] = fmax(overheads[i], 0);
    dc_pool_free(pool);
    return DECREST_OK;
}
