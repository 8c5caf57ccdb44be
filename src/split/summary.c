#include "split/summary.h"

#include "base/number.h"
#include "htp/soc.h"
#include "htp/superlayers.h"

#include <stdlib.h>

static bool copy_node_names(dc_pool *pool, const dc_model *model, uint32_t node_index,
                            const char **layer_name, const char **node_name)
{
    const dc_node *node = node_index == DC_NONE ? NULL : &model->nodes.items[node_index];
    *layer_name = node ? dc_str_copy(pool, dc_node_get_layer_name(node)) : "";
    *node_name = node ? dc_str_copy(pool, node->name) : "";
    return *layer_name && *node_name;
}

static int compare_macs_descending(const void *left, const void *right)
{
    const decrest_superlayer *a = left, *b = right;
    int order = dc_compare_values(b->macs, a->macs);
    return order ? order : dc_compare_values(a->start_s, b->start_s);
}

static decrest_status list_superlayers(dc_pool *pool, const dc_compilation *compiled,
                                       const dc_estimate *estimate, decrest_schedule *summary,
                                       decrest_error *err)
{
    dc_superlayer_list op_ranges = {0};
    decrest_superlayer *superlayers;
    DC_TRY(dc_superlayers_find(pool, &compiled->schedule, &op_ranges, err));
    DC_CHECK_ALLOC(superlayers = DC_NEW(pool, decrest_superlayer, op_ranges.count));
    for (size_t i = 0; i < op_ranges.count; i++) {
        const dc_superlayer *range = &op_ranges.items[i];
        decrest_superlayer *superlayer = &superlayers[i];
        *superlayer = (decrest_superlayer){
            .tiles = range->tile_count,
            .macs = range->macs,
            .dram_bytes = range->dram_bytes,
            .start_s = estimate->op_spans[range->first_op_index].start_s,
            .end_s = estimate->op_spans[range->last_op_index].end_s,
        };
        superlayer->peak_a =
            dc_profile_compute_peak(&estimate->profile, superlayer->start_s, superlayer->end_s);
        DC_CHECK_ALLOC(copy_node_names(pool, compiled->model, range->first_node_index,
                                       &superlayer->first, &superlayer->first_node));
        DC_CHECK_ALLOC(copy_node_names(pool, compiled->model, range->last_node_index,
                                       &superlayer->last, &superlayer->last_node));
    }
    qsort(superlayers, op_ranges.count, sizeof *superlayers, compare_macs_descending);
    summary->superlayers = superlayers;
    summary->superlayer_count = op_ranges.count;
    return DECREST_OK;
}

static decrest_status summarize_schedule(dc_pool *pool, const dc_device *device,
                                         const dc_compilation *compiled, decrest_schedule *summary,
                                         decrest_error *err)
{
    const dc_schedule *schedule = &compiled->schedule;
    dc_estimate estimate;
    decrest_node *cpu_nodes;
    DC_TRY(dc_estimate_compute(pool, schedule, compiled->model, device, &estimate, err));
    DC_CHECK_ALLOC(cpu_nodes = DC_NEW(pool, decrest_node, compiled->cpu_nodes.count));
    *summary = (decrest_schedule){
        .soc = compiled->soc,
        .soc_name = dc_soc_format_name(pool, compiled->soc),
        .compiler = dc_format(pool, "%s", compiled->compiler_version),
        .graphs = schedule->graph_starts.count,
        .tiles = schedule->tile_count,
        .macs = schedule->macs,
        .dram_bytes = schedule->dram_bytes,
        .cpu_nodes = cpu_nodes,
        .cpu_node_count = compiled->cpu_nodes.count,
        .profile = estimate.profile,
        .device = dc_format(pool, "%s", device->name),
        .latency_error_factor = dc_estimate_get_latency_error_factor(schedule, device),
        .peak_error_factor = device->peak_error_factor,
        .onset_v = dc_device_compute_onset_v(device, estimate.profile.peak),
    };
    DC_CHECK_ALLOC(summary->soc_name && summary->compiler && summary->device);
    for (size_t i = 0; i < compiled->cpu_nodes.count; i++) {
        const dc_node *node = &compiled->model->nodes.items[compiled->cpu_nodes.items[i]];
        DC_CHECK_ALLOC(cpu_nodes[i].name = dc_str_copy(pool, node->name));
        DC_CHECK_ALLOC(cpu_nodes[i].op = dc_str_copy(pool, node->op));
    }
    return list_superlayers(pool, compiled, &estimate, summary, err);
}

decrest_status dc_schedules_summarize(dc_pool *result_pool, const dc_baseline *baseline,
                                      const dc_compilation *compiled,
                                      const decrest_schedule **summaries, decrest_error *err)
{
    decrest_schedule *items;
    DC_CHECK_ALLOC(*summaries = items = DC_NEW(result_pool, decrest_schedule, baseline->soc_count));
    for (size_t s = 0; s < baseline->soc_count; s++)
        DC_TRY(
            summarize_schedule(result_pool, &baseline->devices[s], &compiled[s], &items[s], err));
    return DECREST_OK;
}
