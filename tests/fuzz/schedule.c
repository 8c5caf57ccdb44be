/* Fuzzes the parser of schematics, the NPU compiler's text dumps, and the consumers of the parsed
 * schedule (the ordered op list): the latency and current estimates, and the detection of
 * superlayers, which are uninterrupted sequences of matrix-unit ops (tiles). */
#include "driver/target.h"

#include "chain.h"
#include "htp/schematic.h"
#include "split/insertion_points.h"
#include "split/summary.h"

#include <math.h>

static void check_ops(const dc_schedule *schedule)
{
    for (uint32_t i = 0; i < schedule->ops.count; i++) {
        const dc_op *op = &schedule->ops.items[i];
        FUZZ_CHECK(op->node_index == DC_NONE || op->node_index < CHAIN_NODE_COUNT);
        FUZZ_CHECK(op->useful_macs <= op->macs);
        FUZZ_CHECK(op->macs + op->block_adjustment_macs >= 0 && op->activation_term_count >= 0);
        for (uint32_t k = 0; k < op->dependencies.count; k++)
            FUZZ_CHECK(op->dependencies.items[k] < i);
    }
}

static void check_summary(const decrest_schedule *summary)
{
    size_t tile_count = 0;
    for (size_t i = 0; i < summary->superlayer_count; i++) {
        const decrest_superlayer *superlayer = &summary->superlayers[i];
        FUZZ_CHECK(superlayer->start_s <= superlayer->end_s && isfinite(superlayer->peak_a));
        tile_count += superlayer->tiles;
    }
    FUZZ_CHECK(tile_count == summary->tiles && isfinite(summary->macs));
    FUZZ_CHECK(summary->profile.latency_s > 0 && isfinite(summary->profile.latency_s));
    FUZZ_CHECK(summary->profile.mean > 0 && isfinite(summary->profile.peak));
}

/* Checks the estimated current waveforms of `baseline`, the unmodified model, and that each point
 * at which a barrier (a pause of the NPU) could be inserted lies within its latency. */
static decrest_status check_load(dc_pool *pool, const dc_baseline *baseline, decrest_error *err)
{
    dc_load_estimate load;
    DC_TRY(dc_load_estimate_create(pool, &baseline->compiled->schedule, baseline->devices, &load,
                                   err));
    for (size_t i = 0; i < load.profile.waveform_count; i++)
        FUZZ_CHECK(load.peaks.items[i] > 0 && isfinite(load.peaks.items[i]));

    dc_type types[CHAIN_NODE_COUNT + 1];
    for (size_t i = 0; i < DC_ARRAY_SIZE(types); i++)
        types[i] = (dc_type){.element = DC_FLOAT32, .rank = 2, .dims = {1, 4}};
    dc_baseline typed_baseline = *baseline;
    typed_baseline.types = types;
    typed_baseline.loads = &load;
    dc_insertion_points points;
    double *times_s;
    DC_TRY(dc_insertion_points_find(pool, &typed_baseline, &points, err));
    DC_TRY(
        dc_insertion_points_locate(pool, &points, &points.layer_index, load.spans, &times_s, err));
    for (size_t i = 0; i < points.list.count; i++)
        FUZZ_CHECK(times_s[i] >= 0 && times_s[i] <= load.latency_s);
    return DECREST_OK;
}

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    dc_compilation compiled = {.soc = 57, .compiler_version = ""};
    dc_device device;
    dc_baseline baseline = {.soc_count = 1, .devices = &device, .compiled = &compiled};
    /* Reading the file twice simulates a model with two graphs. */
    for (int i = 0; i < 2; i++)
        DC_TRY(dc_schematic_read(pool, path, CHAIN_NODE_COUNT, '@', &compiled.schedule, err));
    check_ops(&compiled.schedule);

    const decrest_schedule *summary;
    DC_TRY(build_chain_model(pool, &compiled.model, err));
    baseline.model = compiled.model;
    DC_TRY(dc_device_read(pool, NULL, &device, err));
    DC_TRY(dc_schedules_summarize(pool, &baseline, &compiled, &summary, err));
    check_summary(summary);
    return check_load(pool, &baseline, err);
}
