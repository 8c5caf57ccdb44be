#include "loadgen/history.h"

#include <math.h>

enum { MAX_GROUP_COUNT = 2048 };

static const double SENSOR_POLL_INTERVAL_S = 1, MIN_CURRENT_STEP_S = 1e-3;

decrest_status dc_history_recorder_init(dc_history_recorder *recorder, dc_pool *result_pool,
                                        decrest_runtime *runtime,
                                        const decrest_runtime_report *report, decrest_error *err)
{
    decrest_loadgen_history *history;
    decrest_span_track *units;
    DC_CHECK_ALLOC(history = DC_NEW(result_pool, decrest_loadgen_history, 1));
    DC_CHECK_ALLOC(units = DC_NEW(result_pool, decrest_span_track, report->unit_count));
    DC_CHECK_ALLOC(history->requests.groups =
                       DC_NEW(result_pool, decrest_span_group, MAX_GROUP_COUNT));
    for (size_t i = 0; i < report->unit_count; i++)
        DC_CHECK_ALLOC(units[i].groups = DC_NEW(result_pool, decrest_span_group, MAX_GROUP_COUNT));
    history->units = units;
    history->unit_count = report->unit_count;
    history->battery_percent.step_s = SENSOR_POLL_INTERVAL_S;
    history->max_temperature_c.step_s = SENSOR_POLL_INTERVAL_S;
    history->mode.step_s = SENSOR_POLL_INTERVAL_S;
    *recorder = (dc_history_recorder){.history = history, .runtime = runtime, .report = report};
    return DECREST_OK;
}

static decrest_span_group merge_groups(decrest_span_group a, decrest_span_group b)
{
    return (decrest_span_group){
        .start_s = fmin(a.start_s, b.start_s),
        .end_s = fmax(a.end_s, b.end_s),
        .total_s = a.total_s + b.total_s,
        .max_s = fmax(a.max_s, b.max_s),
        .span_count = a.span_count + b.span_count,
    };
}

/* Every group but the last has as many spans as the first. */
static void add_span(decrest_span_track *track, double start_s, double end_s)
{
    decrest_span_group *groups = (decrest_span_group *)track->groups;
    decrest_span_group span = {
        .start_s = start_s,
        .end_s = end_s,
        .total_s = end_s - start_s,
        .max_s = end_s - start_s,
        .span_count = 1,
    };
    size_t count = track->group_count;
    if (count && groups[count - 1].span_count < groups[0].span_count) {
        groups[count - 1] = merge_groups(groups[count - 1], span);
        return;
    }
    if (count == MAX_GROUP_COUNT) {
        count /= 2;
        for (size_t i = 0; i < count; i++)
            groups[i] = merge_groups(groups[2 * i], groups[2 * i + 1]);
    }
    groups[count] = span;
    track->group_count = count + 1;
}

/* Fills each second from the previous request's completion to `end_s` with the current values. */
static void add_conditions(const dc_history_recorder *recorder, double end_s)
{
    decrest_loadgen_history *history = recorder->history;
    decrest_conditions conditions;
    decrest_mode mode = decrest_runtime_advice(recorder->runtime, &conditions).mode;
    double max_temperature_c = conditions.board.temperature_c;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        max_temperature_c = fmax(max_temperature_c, conditions.units[kind].temperature_c);
    for (size_t second = (size_t)history->duration_s; second <= (size_t)end_s; second++) {
        double time_s = (double)second;
        decrest_outline_add(&history->battery_percent, time_s, (float)conditions.battery.percent);
        decrest_outline_add(&history->max_temperature_c, time_s, (float)max_temperature_c);
        decrest_outline_add(&history->mode, time_s, (float)mode);
    }
}

void dc_history_recorder_add(dc_history_recorder *recorder, const decrest_request *request)
{
    decrest_loadgen_history *history = recorder->history;
    decrest_span_track *units = (decrest_span_track *)history->units;
    double end_s = 0;
    for (size_t i = 0; i < request->span_count; i++) {
        const decrest_span *span = &request->spans[i];
        end_s = span->end_s - recorder->start_s;
        add_span(&units[dc_span_find_unit_index(span, recorder->report)],
                 span->start_s - recorder->start_s, end_s);
    }
    add_span(&history->requests, end_s - request->latency_s, end_s);
    add_conditions(recorder, end_s);
    history->duration_s = fmax(history->duration_s, end_s);
}

decrest_current_history *dc_current_history_new(dc_pool *result_pool)
{
    decrest_current_history *history = DC_NEW(result_pool, decrest_current_history, 1);
    if (history)
        history->peak_a.step_s = history->limit_a.step_s = MIN_CURRENT_STEP_S;
    return history;
}

/* Adds `value` to each bin from `start_s` to `end_s`. */
static void fill_outline(decrest_outline *outline, double start_s, double end_s, double value)
{
    decrest_outline_add(outline, end_s, (float)value); /* first, since it may widen the bins */
    double step_s = outline->step_s;
    for (size_t bin = (size_t)(start_s / step_s); bin < (size_t)(end_s / step_s); bin++)
        decrest_outline_add(outline, ((double)bin + 0.5) * step_s, (float)value);
}

void dc_current_history_add(decrest_current_history *history, const dc_current_level *level,
                            double end_s, double origin_s)
{
    double start_s = level->time_s - origin_s;
    fill_outline(&history->peak_a, start_s, end_s - origin_s, level->peak_a);
    if (isfinite(level->limit_a))
        fill_outline(&history->limit_a, start_s, end_s - origin_s, level->limit_a);
}
