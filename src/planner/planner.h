/* The search for the best placement of a model on compute units, and its cost model. It is pure: it
 * uses no clock, file or thread.
 *
 * A stage is one of the subgraphs, run in sequence, into which a model is cut. An execution
 * configuration is a compute unit and a model variant, such as the NPU with barriers. A segment is
 * a range of stages that runs as one session in one configuration. A placement is a sequence of
 * segments that covers all stages. */
#ifndef DC_PLANNER_PLANNER_H
#define DC_PLANNER_PLANNER_H

#include "onnx/stages.h"

#include <decrest/runtime.h>

enum { DC_MAX_UNITS = 6, DC_MAX_CONFIGS = 8 };

typedef struct {
    uint32_t unit_index;
    double power_w;           /* while it runs */
    double slowdown_fraction; /* its latencies in the table are multiplied by 1 + this */
} dc_exec_config;

/* Stages [first_stage, end_stage). The profile cache stores this layout. */
typedef struct {
    uint32_t first_stage, end_stage, config_index;
} dc_segment;

typedef struct {
    dc_segment segments[DC_MAX_STAGES];
    uint32_t segment_count; /* 0 if no placement can run */
} dc_placement;

typedef struct {
    uint32_t stage_count, config_count;
    dc_exec_config configs[DC_MAX_CONFIGS];
    double *latencies_s; /* one entry per segment; INFINITY if it cannot run */
    double transfer_latency_s[DC_MAX_UNITS][DC_MAX_UNITS]; /* by source and destination unit */
} dc_cost_table;

typedef struct {
    decrest_goal goal;
    uint32_t in_flight_count; /* concurrent requests */
    double deadline_s;        /* 0 for none */
    uint32_t config_mask;     /* bit i allows configuration i */
    uint32_t beam_width;      /* partial placements retained per stage and unit; 0 selects 48 */
} dc_objective;

/* The cost of one request. */
typedef struct {
    double latency_s;
    double period_s; /* the reciprocal of the maximum throughput */
    double energy_j;
    double lateness_s; /* the latency in excess of the deadline */
    double score;      /* latency_s, period_s or energy_j, according to the goal */
    double unit_busy_s[DC_MAX_UNITS];
} dc_cost_estimate;

static inline dc_segment dc_segment_make(uint32_t first_stage, uint32_t end_stage,
                                         uint32_t config_index)
{
    return (dc_segment){
        .first_stage = first_stage, .end_stage = end_stage, .config_index = config_index};
}

static inline bool dc_segment_is_equal(dc_segment a, dc_segment b)
{
    return a.first_stage == b.first_stage && a.end_stage == b.end_stage &&
           a.config_index == b.config_index;
}

/* The length of costs->latencies_s. */
static inline size_t dc_cost_table_get_entry_count(const dc_cost_table *costs)
{
    return (size_t)costs->stage_count * costs->stage_count * costs->config_count;
}

/* The address of the latency of `segment`. */
static inline double *dc_cost_table_get_entry(const dc_cost_table *costs, dc_segment segment)
{
    size_t range_index = (size_t)segment.first_stage * costs->stage_count + segment.end_stage - 1;
    return &costs->latencies_s[range_index * costs->config_count + segment.config_index];
}

bool dc_placement_is_equal(const dc_placement *a, const dc_placement *b);

/* Bit i is set if a segment uses configuration i. */
uint32_t dc_placement_get_config_mask(const dc_placement *placement);

/* Every time and energy is INFINITY for a placement that is empty or cannot run. */
dc_cost_estimate dc_placement_estimate_cost(const dc_cost_table *costs,
                                            const dc_objective *objective,
                                            const dc_placement *placement);

/* Finds the placement with the minimum lateness, and among those the minimum score. Adjacent
 * segments are on different units. The result is exact unless a Pareto front of partial placements
 * exceeds the beam width. Fails only if memory runs out. */
decrest_status dc_placement_search(dc_pool *pool, const dc_cost_table *costs,
                                   const dc_objective *objective, dc_placement *placement,
                                   decrest_error *err);

#endif
