#include "split/barrier_positions.h"

#include <math.h>

typedef struct {
    dc_time_span span;
    double earlier_busy_s; /* the total duration of all earlier tiles */
} tile_interval;

typedef DC_LIST(tile_interval) tile_intervals;

/* The matrix unit's busy time up to `time_s`. */
static double compute_busy_s(const tile_intervals *tiles, double time_s)
{
    size_t low = 0, high = tiles->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (tiles->items[middle].span.start_s <= time_s)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return 0;
    const tile_interval *tile = &tiles->items[low - 1];
    return tile->earlier_busy_s + fmin(time_s, tile->span.end_s) - tile->span.start_s;
}

/* Accumulates a vector op of the barrier. *covered_s is the end time of the barrier's earlier ops,
 * so that overlapping ops count once. */
static void add_op(dc_barrier_position *position, uint32_t op_index, const dc_op *op,
                   dc_time_span span, const tile_intervals *tiles, double *covered_s)
{
    if (position->first_op == DC_NONE) {
        position->first_op = op_index;
        position->start_s = span.start_s;
    }
    position->last_op = op_index;
    if (op->is_pause && position->first_pause_op == DC_NONE) {
        position->first_pause_op = op_index;
        position->start_s = span.start_s - position->idle_s; /* idle during trigger ops */
    }
    if (op->is_pause) {
        position->last_pause_op = op_index;
        position->pause_work_s += span.end_s - span.start_s;
    }
    double start_s = fmax(span.start_s, *covered_s);
    *covered_s = fmax(span.end_s, *covered_s);
    double busy_s = compute_busy_s(tiles, *covered_s) - compute_busy_s(tiles, start_s);
    position->idle_s += fmax(0, *covered_s - start_s - busy_s);
}

typedef enum { UNRELATED, ANCESTOR, DESCENDANT } node_relation;

/* Marks the ancestors of `producer`, itself included, and its descendants. The nodes are in
 * topological order, so one pass in each direction suffices. */
static void mark_relatives(const dc_model *model, uint32_t producer, node_relation *relations)
{
    memset(relations, 0, model->nodes.count * sizeof *relations);
    relations[producer] = ANCESTOR;
    for (size_t n = producer + 1; n < model->nodes.count; n++) {
        dc_index_span dependencies = model->nodes.items[n].dependencies;
        for (uint32_t i = 0; i < dependencies.count; i++) {
            uint32_t parent = model->tensors.items[dependencies.items[i]].producer;
            if (parent != DC_NONE && relations[parent] != UNRELATED)
                relations[n] = DESCENDANT;
        }
    }
    for (size_t n = producer + 1; n-- > 0;) {
        dc_index_span dependencies = model->nodes.items[n].dependencies;
        for (uint32_t i = 0; relations[n] == ANCESTOR && i < dependencies.count; i++) {
            uint32_t parent = model->tensors.items[dependencies.items[i]].producer;
            if (parent != DC_NONE)
                relations[parent] = ANCESTOR;
        }
    }
}

static size_t count_early_tiles(const dc_schedule *schedule, const node_relation *relations)
{
    size_t downstream_count = 0, early_count = 0;
    for (const dc_op *op = schedule->ops.items; op < schedule->ops.items + schedule->ops.count;
         op++) {
        if (!op->has_node_tag || op->unit != DC_HTP_MATRIX)
            continue;
        downstream_count += relations[op->node_index] == DESCENDANT;
        if (relations[op->node_index] == ANCESTOR)
            early_count = downstream_count;
    }
    return early_count;
}

decrest_status dc_barrier_positions_find(dc_pool *pool, const dc_compilation *compiled,
                                         const dc_barriers *barriers, const dc_time_span *spans,
                                         dc_barrier_position **positions, decrest_error *err)
{
    const dc_model *model = compiled->model;
    const dc_schedule *schedule = &compiled->schedule;
    tile_intervals tiles = {0};
    node_relation *relations;
    double *covered_s, busy_s = 0;
    DC_CHECK_ALLOC(*positions = DC_NEW(pool, dc_barrier_position, barriers->count));
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(covered_s = DC_NEW(pool, double, barriers->count));
    DC_CHECK_ALLOC(relations = DC_NEW(pool, node_relation, model->nodes.count));
    for (size_t i = 0; i < schedule->ops.count; i++) {
        if (schedule->ops.items[i].unit != DC_HTP_MATRIX)
            continue;
        DC_CHECK_ALLOC(
            DC_PUSH(pool, tiles, (tile_interval){.span = spans[i], .earlier_busy_s = busy_s}));
        busy_s += spans[i].end_s - spans[i].start_s;
    }

    for (uint32_t b = 0; b < barriers->count; b++) {
        (*positions)[b] = (dc_barrier_position){.first_op = DC_NONE,
                                                .last_op = DC_NONE,
                                                .first_pause_op = DC_NONE,
                                                .last_pause_op = DC_NONE,
                                                .start_s = NAN};
        if (barriers->items[b].entry == DC_NONE)
            continue;
        mark_relatives(model, model->tensors.items[barriers->items[b].tensor].producer, relations);
        (*positions)[b].early_tile_count = count_early_tiles(schedule, relations);
    }
    for (uint32_t i = 0; i < schedule->ops.count; i++) {
        const dc_op *op = &schedule->ops.items[i];
        uint32_t barrier_index = op->has_node_tag && op->unit == DC_HTP_VECTOR
                                     ? barriers->number_by_node[op->node_index]
                                     : DC_NONE;
        if (barrier_index != DC_NONE)
            add_op(&(*positions)[barrier_index], i, op, spans[i], &tiles,
                   &covered_s[barrier_index]);
    }
    dc_pool_free(pool);
    return DECREST_OK;
}
