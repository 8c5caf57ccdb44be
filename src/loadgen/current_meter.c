#include "loadgen/current_meter.h"

#include <math.h>

/* The engine adds the same peaks in another order, so the sums may differ by rounding. */
static const double ROUNDING_TOLERANCE_A = 1e-9;

void dc_current_meter_init(dc_current_meter *meter, dc_pool *pool)
{
    *meter =
        (dc_current_meter){.pool = pool, .level.limit_a = INFINITY, .check.min_limit_a = INFINITY};
}

static uint64_t get_group_key(const dc_model_span *span)
{
    return (uint64_t)span->model_index << 32 | span->unit_index;
}

static bool should_precede(const dc_model_span *a, const dc_model_span *b)
{
    if (get_group_key(a) != get_group_key(b))
        return get_group_key(a) < get_group_key(b);
    return a->span.peak_a > b->span.peak_a;
}

/* Returns the number of terms in the sum. */
static size_t update_level(dc_current_meter *meter, double time_s)
{
    const dc_model_span *spans = meter->running.items;
    size_t term_count = 0;
    meter->level.time_s = time_s;
    meter->level.peak_a = 0;
    for (size_t i = 0; i < meter->running.count; i++) {
        if (i == 0 || get_group_key(&spans[i]) != get_group_key(&spans[i - 1])) {
            meter->level.peak_a += spans[i].span.peak_a;
            term_count++;
        }
    }
    return term_count;
}

bool dc_current_meter_end_span(dc_current_meter *meter, double until_s)
{
    dc_model_span *spans = meter->running.items;
    size_t first_index = 0;
    for (size_t i = 1; i < meter->running.count; i++)
        if (spans[i].span.end_s < spans[first_index].span.end_s)
            first_index = i;
    if (!meter->running.count || spans[first_index].span.end_s > until_s)
        return false;
    double end_s = spans[first_index].span.end_s;
    meter->running.count--;
    memmove(&spans[first_index], &spans[first_index + 1],
            (meter->running.count - first_index) * sizeof *spans);
    update_level(meter, end_s);
    return true;
}

decrest_status dc_current_meter_start_span(dc_current_meter *meter, const dc_model_span *span,
                                           decrest_error *err)
{
    DC_CHECK_ALLOC(DC_RESERVE(meter->pool, meter->running, 1));
    dc_model_span *spans = meter->running.items;
    size_t index = meter->running.count++;
    for (; index > 0 && should_precede(span, &spans[index - 1]); index--)
        spans[index] = spans[index - 1];
    spans[index] = *span;

    dc_current_level *level = &meter->level;
    level->limit_a = span->span.current_limit_a;
    bool is_overlap = update_level(meter, span->span.start_s) > 1;
    bool is_over_limit = level->peak_a > level->limit_a + ROUNDING_TOLERANCE_A;

    decrest_current_check *check = &meter->check;
    check->max_peak_a = fmax(check->max_peak_a, level->peak_a);
    check->min_limit_a = fmin(check->min_limit_a, level->limit_a);
    if (is_overlap) {
        check->max_overlap_peak_a = fmax(check->max_overlap_peak_a, level->peak_a);
        check->overlap_count++;
        check->over_limit_count += is_over_limit;
    } else {
        check->solo_over_limit_count += is_over_limit;
    }
    return DECREST_OK;
}
