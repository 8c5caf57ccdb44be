#include "power/layer_timeline.h"

#include "power/prefix_sums.h"
#include "power/statistics.h"

#include <math.h>
#include <string.h>

enum { MAX_SAMPLED_RUN_COUNT = 15 };

static dc_interval compute_run_extent(const dc_timed_run *run)
{
    dc_interval extent = {run->layers[0].start_s, run->layers[0].end_s};
    for (size_t i = 1; i < run->layer_count; i++)
        extent.end_s = fmax(extent.end_s, run->layers[i].end_s);
    return extent;
}

/* Finds the run of median duration, among those near `expected_duration_s` if there are any. */
static decrest_status find_median_run(dc_pool *pool, const dc_interval_list *runs,
                                      double expected_duration_s, size_t *median_index,
                                      decrest_error *err)
{
    float *durations_s;
    DC_CHECK_ALLOC(durations_s = DC_NEW(pool, float, runs->count));
    size_t count = 0;
    for (int is_filtered = 1; is_filtered >= 0 && !count; is_filtered--)
        for (size_t i = 0; i < runs->count; i++)
            if (!is_filtered ||
                dc_is_near(dc_get_duration(runs->items[i]), expected_duration_s, 0.05))
                durations_s[count++] = (float)dc_get_duration(runs->items[i]);
    float median_s = dc_select_low_median(durations_s, count);
    size_t index = 0;
    while (index + 1 < runs->count && (float)dc_get_duration(runs->items[index]) != median_s)
        index++;
    *median_index = index;
    return DECREST_OK;
}

static float get_run_fraction(dc_interval run, double time_s)
{
    return dc_get_duration(run) > 0 ? (float)((time_s - run.start_s) / dc_get_duration(run)) : 0;
}

/* Computes a layer's median start and end over the runs from `median_index` on. A run counts only
 * if it has the same layer at `layer_index`. */
static decrest_layer compute_median_layer(const dc_timings *timings, const dc_interval_list *runs,
                                          size_t median_index, size_t layer_index)
{
    const dc_timed_run *median_run = &timings->runs.items[median_index];
    const dc_timed_layer *layer = &median_run->layers[layer_index];
    float starts[MAX_SAMPLED_RUN_COUNT], ends[MAX_SAMPLED_RUN_COUNT];
    size_t count = 0;
    for (size_t i = 0; i < runs->count && i < MAX_SAMPLED_RUN_COUNT; i++) {
        size_t run_index = (median_index + i) % runs->count;
        const dc_timed_run *run = &timings->runs.items[run_index];
        if (run->layer_count != median_run->layer_count ||
            strcmp(run->layers[layer_index].name, layer->name) != 0)
            continue;
        starts[count] = get_run_fraction(runs->items[run_index], run->layers[layer_index].start_s);
        ends[count] = get_run_fraction(runs->items[run_index], run->layers[layer_index].end_s);
        count++;
    }
    return (decrest_layer){.name = layer->name,
                           .node = layer->first_node,
                           .start_s = dc_select_low_median(starts, count),
                           .end_s = dc_select_low_median(ends, count),
                           .last_node = layer->last_node};
}

decrest_status dc_layer_timeline_create(dc_pool *pool, const dc_timings *timings,
                                        double expected_duration_s, dc_layer_timeline *timeline,
                                        decrest_error *err)
{
    dc_interval_list runs = {0};
    size_t median_index;
    for (size_t i = 0; i < timings->runs.count; i++)
        DC_CHECK_ALLOC(DC_PUSH(pool, runs, compute_run_extent(&timings->runs.items[i])));
    DC_TRY(find_median_run(pool, &runs, timings->has_seconds ? expected_duration_s : NAN,
                           &median_index, err));
    if (!runs.count || !(dc_get_duration(runs.items[median_index]) > 0))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the layers of the median run have a duration of 0; profile the model "
                       "again",
                       timings->path);

    size_t layer_count = timings->runs.items[median_index].layer_count;
    *timeline = (dc_layer_timeline){
        .layer_count = layer_count,
        .duration_s = timings->has_seconds ? dc_get_duration(runs.items[median_index]) : NAN};
    DC_CHECK_ALLOC(timeline->layers = DC_NEW(pool, decrest_layer, layer_count));
    for (size_t i = 0; i < layer_count; i++)
        timeline->layers[i] = compute_median_layer(timings, &runs, median_index, i);
    if (timings->kind == DC_TIMING_ABSOLUTE && timings->has_seconds)
        timeline->runs = runs;
    return DECREST_OK;
}
