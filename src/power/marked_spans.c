#include "power/marked_spans.h"

#include "power/statistics.h"

enum { SUBSAMPLE_COUNT = 63 };

/* A glitch is much shorter than both a pulse and the usual gap between pulses. */
static decrest_status list_pulses(dc_pool *pool, const dc_capture *capture, dc_warnings *warnings,
                                  dc_interval_list *spans, decrest_error *err)
{
    const dc_interval_list *pulses = &capture->pulses;
    double pulse_sum = 0, pulse_square_sum = 0, gap_root_sum = 0, gap_sum = 0;
    for (size_t i = 0; i < pulses->count; i++) {
        double pulse_s = dc_get_duration(pulses->items[i]);
        double gap_s = i ? pulses->items[i].start_s - pulses->items[i - 1].end_s : 0;
        pulse_sum += pulse_s;
        pulse_square_sum += pulse_s * pulse_s;
        gap_root_sum += sqrt(fmax(gap_s, 0));
        gap_sum += gap_s;
    }
    /* Both are weighted towards long intervals, so that many glitches do not lower them. */
    double typical_pulse_s = pulse_square_sum / pulse_sum;
    double typical_gap_s = pow(gap_sum / gap_root_sum, 2);
    double max_glitch_s = fmax(typical_pulse_s / 20, 2.5 * dc_get_sample_period_s(capture));
    DC_TRY(dc_intervals_merge(pool, pulses, fmin(max_glitch_s, typical_gap_s / 10), spans, err));
    if (spans->count < pulses->count)
        DC_WARN(warnings,
                "The marker %s drops briefly within its pulses; %zu such glitches were ignored.",
                capture->marker, pulses->count - spans->count);
    return DECREST_OK;
}

/* Whether the waveform between marks `index` and `index` + 1 is idle, compared with that between
 * marks `other_index` and `other_index` + 1. */
static bool encloses_idle_time(const dc_overview *overview, size_t index, size_t other_index)
{
    const dc_capture *capture = overview->signal.capture;
    const double *marks_s = capture->marks_s.items;
    if (index + 1 >= capture->marks_s.count || other_index + 1 >= capture->marks_s.count)
        return false;
    const dc_prefix_sums *waveform = &overview->waveform;
    return dc_prefix_sums_get_mean(waveform, marks_s[index], marks_s[index + 1]) -
               overview->baseline <
           0.3 *
               (dc_prefix_sums_get_mean(waveform, marks_s[other_index], marks_s[other_index + 1]) -
                overview->baseline);
}

/* With an odd count, the first mark is the start of the recording, as in the files of EEMBC's
 * EnergyRunner. A lost mark would swap all later starts and ends, so the waveform overrules that.
 */
static decrest_status pair_marks(dc_pool *pool, const dc_overview *overview, dc_warnings *warnings,
                                 dc_interval_list *spans, decrest_error *err)
{
    const dc_capture *capture = overview->signal.capture;
    size_t count = capture->marks_s.count;
    size_t first_index = count % 2 && !encloses_idle_time(overview, 1, 0);
    for (size_t i = first_index; i + 1 < count; i++) {
        if (encloses_idle_time(overview, i, i + 1))
            continue;
        dc_interval span = {capture->marks_s.items[i], capture->marks_s.items[i + 1]};
        DC_CHECK_ALLOC(DC_PUSH(pool, *spans, span));
        i++;
    }
    if (first_index + 2 * spans->count < count)
        DC_WARN(warnings, "%zu of the %zu marks have no partner, and were ignored.",
                count - first_index - 2 * spans->count, count);
    return DECREST_OK;
}

decrest_status dc_list_marked_spans(dc_pool *pool, const dc_overview *overview,
                                    dc_warnings *warnings, dc_interval_list *spans,
                                    decrest_error *err)
{
    const dc_capture *capture = overview->signal.capture;
    *spans = (dc_interval_list){0};
    DC_TRY(capture->pulses.count ? list_pulses(pool, capture, warnings, spans, err)
                                 : pair_marks(pool, overview, warnings, spans, err));
    size_t count = 0;
    for (size_t i = 0; i < spans->count; i++) {
        dc_interval span = {
            fmax(spans->items[i].start_s, 0),
            fmin(spans->items[i].end_s, dc_prefix_sums_get_end_s(&overview->waveform))};
        if (dc_get_duration(span) >= dc_get_min_duration_s(overview))
            spans->items[count++] = span;
    }
    spans->count = count;
    return DECREST_OK;
}

double dc_measure_mark_offset_s(const dc_interval_list *marks, const dc_interval_list *occurrences)
{
    float offsets_s[SUBSAMPLE_COUNT];
    size_t count = dc_get_subsample_count(marks->count, SUBSAMPLE_COUNT), paired_count = 0;
    for (size_t i = 0; i < count; i++) {
        dc_interval span = marks->items[dc_get_subsample_index(marks->count, SUBSAMPLE_COUNT, i)];
        size_t index = dc_intervals_find(occurrences, dc_get_center(span));
        if (index == occurrences->count ||
            (index > 0 && span.start_s - occurrences->items[index - 1].start_s <
                              occurrences->items[index].start_s - span.start_s))
            index--;
        dc_interval occurrence = occurrences->items[index];
        double offset_s = span.start_s - occurrence.start_s;
        if (dc_is_near(dc_get_duration(occurrence), dc_get_duration(span), 0.03) &&
            fabs(offset_s) < dc_get_duration(span))
            offsets_s[paired_count++] = (float)offset_s;
    }
    return 3 * paired_count > count ? dc_select_low_median(offsets_s, paired_count) : NAN;
}

/* Whether the template steps between its points `index` - 1 and `index`, or is idle there. */
static bool is_edge(const dc_overview *overview, const dc_pattern *pattern, size_t index)
{
    const dc_shape *template = &pattern->template;
    double before = template->mean + template->deviation * template->points[index - 2];
    double after = template->mean + template->deviation * template->points[index + 1];
    double height = pattern->level - overview->baseline;
    return fabs(after - before) > 0.2 * height ||
           fmax(before, after) - overview->baseline < 0.3 * height;
}

static bool has_irregular_gaps(const dc_overview *overview, const dc_pattern *pattern)
{
    size_t count = 0;
    for (size_t i = 1; i < pattern->intervals.count; i++)
        count += fabs(dc_get_duration(dc_pattern_get_gap(overview, pattern, i)) - pattern->gap_s) >
                 pattern->duration_s / 8;
    return count >= 3 && 3 * count > pattern->intervals.count;
}

bool dc_are_marks_credible(const dc_overview *overview, const dc_pattern *pattern)
{
    bool is_contiguous = pattern->gap_s < pattern->duration_s / 16;
    return pattern->correlation > 0.6 &&
           pattern->level > overview->baseline + overview->amplitude / 10 &&
           (is_contiguous || has_irregular_gaps(overview, pattern) ||
            (pattern->level > pattern->gap_level && is_edge(overview, pattern, DC_SHAPE_PADDING) &&
             is_edge(overview, pattern, DC_SHAPE_POINT_COUNT - DC_SHAPE_PADDING)));
}
