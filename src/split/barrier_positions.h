/* Locating each barrier in a compiled schedule, the NPU's ops in execution order. A barrier is a
 * group of inserted nodes that idles the matrix unit, whose ops are called tiles. It runs on the
 * vector unit: trigger ops wait for a tensor, and then pause ops do dummy work. */
#ifndef DC_SPLIT_BARRIER_POSITIONS_H
#define DC_SPLIT_BARRIER_POSITIONS_H

#include "htp/compile.h"
#include "htp/estimate.h"
#include "onnx/barriers.h"

typedef struct {
    /* Indices into the schedule's ops. */
    uint32_t first_op, last_op; /* of its vector ops; DC_NONE if the compiler folded it */
    uint32_t first_pause_op, last_pause_op; /* DC_NONE if it has no pause ops */

    /* For a barrier that its tensor passes through: the number of downstream matrix tiles that are
     * scheduled before the last upstream tile. It is 0 if the barrier orders the two sides. */
    size_t early_tile_count;

    /* Estimated. */
    double pause_work_s; /* the total duration of its pause ops */
    double idle_s;       /* the time for which it runs while the matrix unit is idle */
    double start_s;      /* the start of its pause, minus its idle time before that */
} dc_barrier_position;

/* *positions receives an array by barrier, in `pool`. `barriers` are those of compiled->model, and
 * `spans` are the estimated times of its schedule's ops. */
decrest_status dc_barrier_positions_find(dc_pool *pool, const dc_compilation *compiled,
                                         const dc_barriers *barriers, const dc_time_span *spans,
                                         dc_barrier_position **positions, decrest_error *err);

#endif
