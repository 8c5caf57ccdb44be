#include "split/point_masks.h"

#include "split/overhead.h"

/* A class of points dominates if it causes at least this fraction of the added time. */
static const double MIN_OVERHEAD_FRACTION = 0.3;

decrest_status dc_point_mask_create_for_strips(const dc_validator *validator, const bool **mask,
                                               decrest_error *err)
{
    const dc_insertion_points *points = validator->points;
    bool *is_avoided;
    DC_CHECK_ALLOC(*mask = is_avoided = DC_NEW(validator->pool, bool, points->list.count));
    for (size_t i = 0; i < points->list.count; i++)
        is_avoided[i] = points->list.items[i].fence.end_row > 0;
    return DECREST_OK;
}

static bool is_same_class(const dc_insertion_point *a, const dc_insertion_point *b)
{
    const dc_type *type = &a->fence.type;
    return a->fence.kind == b->fence.kind && a->layers.count == b->layers.count &&
           type->rank == b->fence.type.rank &&
           memcmp(type->dims, b->fence.type.dims, type->rank * sizeof *type->dims) == 0;
}

decrest_status dc_point_mask_create_for_overhead(const dc_validator *validator,
                                                 const dc_candidate_model *candidate,
                                                 const bool *base_mask, const bool **mask,
                                                 decrest_error *err)
{
    const dc_insertion_point *points = validator->points->list.items, *worst_point = NULL;
    const dc_barrier_config *barrier_config = &candidate->barrier_config;
    double overheads_s[DC_MAX_BARRIERS], total_s = 0, worst_s = 0;
    DC_TRY(dc_overhead_attribute(validator->pool, validator->baseline, &candidate->build,
                                 DC_TIME_OVERHEAD, overheads_s, err));
    for (size_t i = 0; i < barrier_config->count; i++) {
        const dc_insertion_point *point = &points[barrier_config->items[i].insertion_point_index];
        double class_overhead_s = 0;
        for (size_t k = 0; k < barrier_config->count; k++)
            class_overhead_s +=
                is_same_class(point, &points[barrier_config->items[k].insertion_point_index])
                    ? overheads_s[k]
                    : 0;
        total_s += overheads_s[i];
        if (class_overhead_s > worst_s) {
            worst_point = point;
            worst_s = class_overhead_s;
        }
    }
    *mask = NULL;
    if (!worst_point || worst_s < MIN_OVERHEAD_FRACTION * total_s)
        return DECREST_OK;
    bool *is_avoided;
    DC_CHECK_ALLOC(*mask = is_avoided =
                       DC_NEW(validator->pool, bool, validator->points->list.count));
    for (size_t i = 0; i < validator->points->list.count; i++)
        is_avoided[i] = (base_mask && base_mask[i]) || is_same_class(worst_point, &points[i]);
    return DECREST_OK;
}
