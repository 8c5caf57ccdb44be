#include "sim/clairvoyant.h"

#include <math.h>

/* The cost of one watt, as a fraction of frames missed. */
static const double POWER_WEIGHTS[DC_CLAIRVOYANT_VARIANT_COUNT / 2] = {1e-6, 0.01, 0.08};

/* The cost of each ampere of a peak that is throttled, if the limit takes priority. */
static const double PEAK_WEIGHT = 100;

/* A search runs at this interval, and whenever the cost has risen by more than the threshold. */
enum { SEARCH_INTERVAL_S = 10 };
static const double COST_INCREASE_THRESHOLD = 1e-3;

/* Returns the cost of `input`, after setting input->interval_s: 0 or, in a variant with pacing, the
 * interval that keeps every thermal zone below its trip point. */
static double pace_and_evaluate(const dc_clairvoyant *clairvoyant, const dc_plant *plant,
                                dc_plant_input *input)
{
    bool uses_pacing = clairvoyant->variant_index % 2;
    input->interval_s = 0;
    dc_plant_output output = dc_plant_evaluate(plant, input);
    double headroom =
        uses_pacing && !output.is_off ? dc_plant_compute_thermal_headroom(plant, &output) : 1;
    if (headroom < 1) {
        input->interval_s = 1 / (output.rate_hz * fmax(headroom, 1e-3));
        output = dc_plant_evaluate(plant, input);
    }
    if (output.is_off)
        return INFINITY;
    double throughput_cost = plant->scenario->app.rate_hz > 0 ? 0 : -log(output.rate_hz) / 10;
    bool exceeds_limit = clairvoyant->respects_limit && output.throttled_fraction > 0;
    double limit_cost = exceeds_limit ? PEAK_WEIGHT * output.peak_a : 0;
    return output.missed_fraction + throughput_cost + limit_cost +
           POWER_WEIGHTS[clairvoyant->variant_index / 2] * output.inference_power_w;
}

/* Sets the segments of `input`. Base-3 digit i of `code` is the unit kind of stage i, and NPU
 * stages use `npu_config_index`. Returns false for a candidate to prune: one that needs an absent
 * unit, duplicates another, or has several segments and cannot meet the deadline. */
static bool decode_placement(const dc_plant *plant, uint32_t code, uint32_t npu_config_index,
                             dc_plant_input *input)
{
    double latency_s = 0, deadline_s = dc_scenario_get_deadline_s(plant->scenario);
    bool uses_npu = false;
    input->segment_count = 0;
    for (uint32_t stage = 0; stage < plant->stage_count; stage++, code /= DECREST_UNIT_KINDS) {
        uint32_t kind = code % DECREST_UNIT_KINDS;
        dc_segment segment =
            dc_segment_make(stage, stage + 1, kind == DECREST_NPU ? npu_config_index : kind);
        if (stage && input->segments[input->segment_count - 1].config_index == segment.config_index)
            input->segments[input->segment_count - 1].end_stage++;
        else
            input->segments[input->segment_count++] = segment;
        latency_s += dc_plant_get_latency_s(plant, segment, input->performance_level);
        uses_npu |= kind == DECREST_NPU;
    }
    bool is_duplicate = !uses_npu && (npu_config_index != DECREST_NPU || input->performance_level);
    bool can_meet_deadline =
        deadline_s == 0 || latency_s < deadline_s * (1 + 3 * plant->scenario->latency_sigma);
    return isfinite(latency_s) && !is_duplicate && (can_meet_deadline || input->segment_count == 1);
}

void dc_clairvoyant_decide(dc_clairvoyant *clairvoyant, const dc_plant *plant,
                           dc_plant_input *input)
{
    double min_cost = pace_and_evaluate(clairvoyant, plant, input);
    bool should_search = plant->time_s % SEARCH_INTERVAL_S == 0 ||
                         min_cost > clairvoyant->last_search_cost + COST_INCREASE_THRESHOLD;
    if (!should_search)
        return;
    /* The digits of `i`, from the most significant: placement, performance level, barriers. */
    uint32_t placement_count = (uint32_t)lround(pow(DECREST_UNIT_KINDS, plant->stage_count));
    for (uint32_t i = 0; i < placement_count * DC_PERFORMANCE_MODE_COUNT * 2; i++) {
        uint32_t placement_code = i / 2 / DC_PERFORMANCE_MODE_COUNT;
        uint32_t npu_config_index = i % 2 ? DC_SIM_NPU_BARRIER_CONFIG : DECREST_NPU;
        dc_plant_input candidate = {.performance_level = i / 2 % DC_PERFORMANCE_MODE_COUNT};
        if (!decode_placement(plant, placement_code, npu_config_index, &candidate))
            continue;
        bool can_pipeline =
            candidate.segment_count > 1 && plant->scenario->app.max_concurrent_requests > 1;
        for (int is_pipelined = 0; is_pipelined <= can_pipeline; is_pipelined++) {
            candidate.is_pipelined = is_pipelined;
            double cost = pace_and_evaluate(clairvoyant, plant, &candidate);
            if (cost < min_cost) {
                min_cost = cost;
                *input = candidate;
            }
        }
    }
    clairvoyant->last_search_cost = min_cost;
}
