#include "power/ensemble.h"

#include "base/quantile.h"
#include "power/time_warp.h"

enum { MIN_MEMBER_COUNT = 9, MAX_FIT_POINT_COUNT = 256, WARP_TRIAL_COUNT = 5 };

static const double max_member_size = 1 << 16, target_ensemble_size = 1 << 18; /* in samples */

/* The alignment includes this fraction of an inference on each side, so that it uses the edges. */
static const double edge_padding = 0.04;

/* Warping always fits some noise, so it is used only if it lowers the residual to this fraction. */
static const double max_warped_residual = 0.8;

static bool is_adjacent(dc_interval earlier_interval, dc_interval later_interval)
{
    return fabs(later_interval.start_s - earlier_interval.end_s) <
           dc_get_duration(later_interval) / 4;
}

/* An occurrence with a bridged gap, or at either end of a back-to-back sequence, is eligible only
 * if fewer than three others exist. */
static decrest_status list_eligible_indices(dc_pool *pool, const dc_overview *overview,
                                            const dc_pattern *pattern, dc_index_list *indices,
                                            decrest_error *err)
{
    const dc_interval *items = pattern->intervals.items;
    uint32_t count = (uint32_t)pattern->intervals.count;
    for (int is_strict = 1; is_strict >= 0 && indices->count < 3; is_strict--) {
        indices->count = 0;
        for (uint32_t i = 0; i < count; i++) {
            bool has_neighbors = i > 0 && i + 1 < count && is_adjacent(items[i - 1], items[i]) &&
                                 is_adjacent(items[i], items[i + 1]);
            if (!is_strict || ((has_neighbors || !pattern->is_back_to_back) &&
                               dc_intervals_compute_overlap_s(&overview->gaps, items[i]) == 0))
                DC_CHECK_ALLOC(DC_PUSH(pool, *indices, i));
        }
    }
    return DECREST_OK;
}

static dc_interval get_padded_range(const dc_ensemble *ensemble)
{
    return dc_get_subinterval((dc_interval){0, ensemble->duration_s}, -edge_padding,
                              1 + edge_padding);
}

/* Stores a member's moving mean over `window_s` at `count` even steps of `range`. */
static void resample_member(const dc_ensemble *ensemble, const dc_ensemble_member *member,
                            dc_channel channel, dc_interval range, double window_s, size_t count,
                            float *points)
{
    const dc_prefix_sums *waveform =
        channel == DC_CHANNEL_SIGNAL ? &member->signal : &member->voltage;
    double scale = dc_get_duration(member->interval) / ensemble->duration_s;
    if (!ensemble->knot_count)
        dc_prefix_sums_resample(waveform,
                                (dc_interval){member->interval.start_s + range.start_s * scale,
                                              member->interval.start_s + range.end_s * scale},
                                window_s, count, points);
    const float *knot_times = ensemble->knot_times;
    for (size_t i = 0, knot = 0; ensemble->knot_count && i < count; i++) {
        double time_s = range.start_s + ((double)i + 0.5) * dc_get_duration(range) / (double)count;
        while (knot + 2 < ensemble->knot_count && knot_times[knot + 1] <= time_s)
            knot++;
        double weight = fmin(
            fmax((time_s - knot_times[knot]) / (knot_times[knot + 1] - knot_times[knot]), 0), 1);
        time_s += (1 - weight) * (member->knot_times[knot] - knot_times[knot]) +
                  weight * (member->knot_times[knot + 1] - knot_times[knot + 1]);
        time_s = member->interval.start_s + time_s * scale;
        points[i] =
            (float)dc_prefix_sums_get_mean(waveform, time_s - window_s / 2, time_s + window_s / 2);
    }
    for (size_t i = 0; channel == DC_CHANNEL_SIGNAL && i < count; i++)
        points[i] -= (float)member->offset;
}

static decrest_status compute_mean(dc_pool *pool, const dc_ensemble *ensemble, dc_channel channel,
                                   dc_interval range, double window_s, size_t count,
                                   dc_ensemble_mean *mean, decrest_error *err)
{
    float *member_values, *sorted_values, *values;
    DC_CHECK_ALLOC(member_values = DC_NEW(pool, float, count * (2 * ensemble->count + 1)));
    sorted_values = member_values + count * ensemble->count;
    values = sorted_values + count * ensemble->count;
    for (size_t i = 0; i < ensemble->count; i++)
        resample_member(ensemble, &ensemble->members[i], channel, range, window_s, count,
                        member_values + i * count);
    memcpy(sorted_values, member_values, count * ensemble->count * sizeof *values);
    dc_sort_columns(sorted_values, ensemble->count, count);
    dc_compute_column_means(sorted_values, ensemble->count, count, values);
    size_t low_rank = dc_get_quantile_index(ensemble->count, 0.1, DC_QUANTILE_NEAREST);
    *mean = (dc_ensemble_mean){.count = count,
                               .values = values,
                               .low = sorted_values + count * low_rank,
                               .high = sorted_values + count * (ensemble->count - 1 - low_rank),
                               .member_values = member_values};
    return DECREST_OK;
}

decrest_status dc_ensemble_compute_mean(dc_pool *pool, const dc_ensemble *ensemble,
                                        dc_channel channel, dc_interval range,
                                        dc_ensemble_mean *mean, decrest_error *err)
{
    size_t count = (size_t)fmax(1, round(dc_get_duration(range) / ensemble->step_s));
    return compute_mean(pool, ensemble, channel, range, ensemble->window_s, count, mean, err);
}

static void update_duration(dc_ensemble *ensemble)
{
    float durations_s[DC_MAX_TRIMMED_COUNT];
    for (size_t i = 0; i < ensemble->count; i++)
        durations_s[i] = (float)dc_get_duration(ensemble->members[i].interval);
    ensemble->duration_s = dc_compute_trimmed_mean(durations_s, ensemble->count);
}

/* Moves each member's start and end to fit the mean of all. */
static decrest_status fit_members(dc_pool *pool, dc_ensemble *ensemble, size_t count,
                                  decrest_error *err)
{
    dc_interval range = get_padded_range(ensemble);
    double window_s = 2 * dc_get_duration(range) / (double)count;
    dc_ensemble_mean mean;
    DC_TRY(compute_mean(pool, ensemble, DC_CHANNEL_SIGNAL, range, window_s, count, &mean, err));
    float max_residual = (float)dc_compute_moments(mean.values, count).deviation / 2;
    for (dc_ensemble_member *member = ensemble->members;
         member < ensemble->members + ensemble->count; member++)
        for (int iteration = 0; iteration < 3; iteration++) {
            float points[MAX_FIT_POINT_COUNT];
            resample_member(ensemble, member, DC_CHANNEL_SIGNAL, range, window_s, count, points);
            dc_interval interval = dc_step_interval_fit(member->interval, points, mean.values,
                                                        count, edge_padding, max_residual);
            ensemble->shift_s +=
                (interval.start_s - member->interval.start_s) / (double)ensemble->count;
            member->interval = interval;
        }
    update_duration(ensemble);
    return DECREST_OK;
}

/* The values of the member nearest to the mean. Unlike the mean, it has sharp edges. */
static const float *find_medoid(const dc_ensemble *ensemble, const dc_ensemble_mean *mean)
{
    const float *medoid = mean->member_values;
    double min_distance = INFINITY;
    for (size_t i = 0; i < ensemble->count; i++) {
        const float *values = mean->member_values + i * mean->count;
        double distance = 0;
        for (size_t j = 0; j < mean->count; j++)
            distance += fabsf(values[j] - mean->values[j]);
        medoid = distance < min_distance ? values : medoid;
        min_distance = fmin(distance, min_distance);
    }
    return medoid;
}

/* Sets the knots if warping the first few members to the medoid is worthwhile. The ensemble's own
 * knots are the mean of the members', so that each layer has its mean duration. */
static decrest_status warp_members(dc_pool *pool, dc_ensemble *ensemble, size_t count, double noise,
                                   decrest_error *err)
{
    dc_interval range = get_padded_range(ensemble);
    double step_s = dc_get_duration(range) / (double)count, trial_residual = 0;
    dc_ensemble_mean mean;
    float *knot_times;
    DC_TRY(compute_mean(pool, ensemble, DC_CHANNEL_SIGNAL, range, ensemble->window_s, count, &mean,
                        err));
    DC_CHECK_ALLOC(knot_times = DC_NEW(pool, float, count *(ensemble->count + 1)));
    const float *medoid = find_medoid(ensemble, &mean);
    float step_penalty = (float)(2 * noise / sqrt(fmax(step_s, ensemble->window_s)) +
                                 dc_compute_moments(medoid, count).deviation / 20);
    for (size_t i = 0, trial_count = 0; i < ensemble->count; i++) {
        float *member_times = knot_times + (i + 1) * count;
        const float *values = mean.member_values + i * count;
        double residual = dc_warp_time(medoid, values, count, step_penalty, member_times);
        for (size_t j = 0; j < count; j++) {
            member_times[j] = (float)(range.start_s + (member_times[j] + 0.5) * step_s);
            knot_times[j] += member_times[j] / (float)ensemble->count;
        }
        ensemble->members[i].knot_times = member_times;
        if (values == medoid || trial_count == WARP_TRIAL_COUNT)
            continue;
        trial_residual += residual - max_warped_residual;
        if (++trial_count == WARP_TRIAL_COUNT && !(trial_residual < 0))
            break;
    }
    ensemble->knot_times = knot_times;
    ensemble->knot_count = trial_residual < 0 ? count : 0;
    return DECREST_OK;
}

/* Sets ensemble->idle. A level that hardly varies is taken from the members with the least other
 * load and heat beside them. The margin includes the difference between a member's two sides. */
static void combine_idle_levels(dc_ensemble *ensemble, double height, bool follows_idle)
{
    float levels[DC_MAX_TRIMMED_COUNT], spreads[DC_MAX_TRIMMED_COUNT];
    size_t count = 0;
    double noise = 0;
    for (size_t i = 0; i < ensemble->count; i++) {
        noise += ensemble->members[i].idle.noise / (double)ensemble->count;
        levels[count] = (float)ensemble->members[i].idle.level;
        spreads[count] = (float)ensemble->members[i].idle.spread;
        count += isnan(levels[count]) ? 0 : 1;
    }
    ensemble->idle = (decrest_statistic){NAN, NAN};
    if (2 * count <= ensemble->count)
        return;
    dc_sort_columns(levels, count, 1);
    double mean = dc_compute_trimmed_mean(levels, count), low = levels[(count - 1) / 4];
    bool is_steady = levels[count - 1 - count / 4] - low < 0.015 * height + 2 * noise;
    ensemble->idle.value = is_steady ? fmin(mean, low + noise) : mean;
    ensemble->idle.margin =
        hypot(2 * dc_compute_trimmed_mean(spreads, count), 2 * (mean - ensemble->idle.value));
    for (dc_ensemble_member *member = ensemble->members;
         member < ensemble->members + ensemble->count; member++)
        if (!is_steady && follows_idle && member->idle.is_adjacent && !isnan(member->idle.level))
            member->offset = member->idle.level - ensemble->idle.value;
}

static decrest_status add_member(dc_pool *pool, const dc_overview *overview, dc_interval interval,
                                 double padding_fraction, size_t decimation_factor,
                                 dc_ensemble *ensemble, decrest_error *err)
{
    double padding_s = padding_fraction * dc_get_duration(interval) + ensemble->window_s;
    dc_interval range = {interval.start_s - padding_s, interval.end_s + padding_s};
    dc_ensemble_member *member = &ensemble->members[ensemble->count++];
    member->interval = interval;
    DC_TRY(dc_signal_read(pool, overview->signal, range, decimation_factor, &member->signal, NULL,
                          err));
    if (!ensemble->has_voltage)
        return DECREST_OK;
    dc_signal voltage = {.capture = overview->signal.capture, .channel = DC_CHANNEL_VOLTAGE};
    dc_interval_list gaps = {0};
    DC_TRY(dc_signal_read(pool, voltage, range, decimation_factor, &member->voltage, &gaps, err));
    ensemble->has_voltage =
        isfinite(member->voltage.sums[member->voltage.count]) &&
        dc_intervals_compute_overlap_s(&gaps, interval) < dc_get_duration(interval) / 10;
    return DECREST_OK;
}

decrest_status dc_ensemble_read(dc_pool *pool, const dc_overview *overview,
                                const dc_pattern *pattern, double window_s, double padding_fraction,
                                bool follows_idle, dc_ensemble *ensemble, decrest_error *err)
{
    const dc_capture *capture = overview->signal.capture;
    dc_index_list indices = {0};
    DC_TRY(list_eligible_indices(pool, overview, pattern, &indices, err));
    double bin_count = pattern->duration_s / capture->bin_width_s;
    double decimation_factor = ceil(bin_count / max_member_size);
    double step_s = fmax(decimation_factor * capture->bin_width_s, dc_get_sample_period_s(capture));
    *ensemble = (dc_ensemble){
        .has_voltage = capture->has_voltage, .step_s = step_s, .window_s = fmax(window_s, step_s)};

    size_t max_count =
        (size_t)fmin(DC_MAX_TRIMMED_COUNT,
                     fmax(MIN_MEMBER_COUNT, target_ensemble_size * decimation_factor / bin_count));
    for (size_t i = 0; i < dc_get_subsample_count(indices.count, max_count); i++) {
        size_t index = indices.items[dc_get_subsample_index(indices.count, max_count, i)];
        DC_TRY(add_member(pool, overview, pattern->intervals.items[index], padding_fraction,
                          (size_t)decimation_factor, ensemble, err));
        ensemble->members[i].idle = dc_measure_idle(overview, pattern, index);
    }
    combine_idle_levels(ensemble, pattern->level - pattern->gap_level, follows_idle);
    update_duration(ensemble);
    if (ensemble->count < 2)
        return DECREST_OK;

    /* A coarse fit, a fine one, and then the warp. */
    double sample_count = ceil(ensemble->duration_s / step_s);
    DC_TRY(fit_members(pool, ensemble, (size_t)fmin((double)MAX_FIT_POINT_COUNT / 4, sample_count),
                       err));
    DC_TRY(fit_members(pool, ensemble, (size_t)fmin(MAX_FIT_POINT_COUNT, sample_count), err));
    if (ensemble->count <= WARP_TRIAL_COUNT) /* too few to tell shifted edges from chance */
        return DECREST_OK;
    return warp_members(pool, ensemble, (size_t)fmin(DC_MAX_WARP_POINT_COUNT, sample_count),
                        overview->noise * sqrt(overview->waveform.step_s), err);
}
