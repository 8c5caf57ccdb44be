#include "power/segmentation.h"

#include "power/bursts.h"
#include "power/marked_spans.h"
#include "power/pattern_search.h"

enum { MAX_PATTERN_COUNT = 6 };

/* Less than this fraction of the largest pattern's charge is not searched for another. */
static const double min_pattern_fraction = 0.02;

static const double remainder_threshold_fraction = 0.15; /* see dc_find_bursts */

typedef struct {
    dc_pattern_context context;
    dc_segmentation_hints hints;
    dc_warnings *warnings;
    dc_segmentation *segmentation;

    dc_interval_list marks;
    dc_pattern patterns[MAX_PATTERN_COUNT];
    dc_population_input input;
} segmenter;

/* Moves marks that are offset from their pattern onto it, with a warning. */
static decrest_status correct_mark_offset(segmenter *state, const dc_pattern *pattern,
                                          decrest_error *err)
{
    double offset_s = dc_measure_mark_offset_s(&state->marks, &pattern->intervals);
    if (!(fabs(offset_s) > pattern->duration_s / 20))
        return DECREST_OK;
    DC_WARN(state->warnings,
            "The marks are %.3g ms %s than the inferences in the waveform, whose own edges were "
            "used. Check that both use one clock.",
            fabs(offset_s) * 1e3, offset_s > 0 ? "later" : "earlier");
    for (size_t i = 0; i < state->marks.count; i++) {
        state->marks.items[i].start_s -= offset_s;
        state->marks.items[i].end_s -= offset_s;
    }
    return DECREST_OK;
}

/* The marker or the marks identify the inference if they agree with the waveform. Failing that, the
 * timings' runs do, unless a clear pattern has their duration. */
static decrest_status find_first_pattern(segmenter *state, dc_search_result *result,
                                         decrest_error *err)
{
    const dc_capture *capture = state->context.overview->signal.capture;
    dc_segmentation *segmentation = state->segmentation;
    bool has_marker = capture->pulses.count > 0;
    dc_search_hints hints = {.period_s = state->hints.period_s,
                             .latency_s = state->hints.latency_s,
                             .marks = state->marks.count ? &state->marks : NULL};
    DC_TRY(dc_search_pattern(&state->context, hints, result, err));
    segmentation->unresolved_period_s = result->unresolved_period_s;
    if (result->is_marked) {
        segmentation->method =
            has_marker ? DECREST_SEGMENTED_BY_MARKER : DECREST_SEGMENTED_BY_MARKS;
        state->input.marks = &state->marks;
        state->input.is_first_preferred = true;
        return correct_mark_offset(state, &result->pattern, err);
    }
    if (has_marker || capture->marks_s.count)
        DC_WARN(state->warnings,
                "The %s%s did not enclose the inferences in the waveform, so only the waveform was "
                "used.",
                has_marker ? "marker " : "marks", has_marker ? capture->marker : "");
    bool has_latency = dc_is_near(result->pattern.duration_s, hints.latency_s, 0.1);
    state->input.is_first_preferred = has_latency || !isnan(hints.period_s);
    if ((has_latency && result->pattern.correlation > 0.9 && !result->pattern.has_raised_gaps) ||
        !state->hints.runs->count)
        return DECREST_OK;

    dc_search_result runs_result;
    hints.marks = state->hints.runs;
    DC_TRY(dc_search_pattern(&state->context, hints, &runs_result, err));
    if (runs_result.is_marked && (!has_latency || runs_result.pattern.has_exact_edges)) {
        segmentation->method = DECREST_SEGMENTED_BY_LAYERS;
        state->input.is_first_preferred = true;
        *result = runs_result;
    }
    return DECREST_OK;
}

/* Records a pattern, and claims its occurrences. The level between them is not activity. */
static void claim_pattern(segmenter *state, const dc_pattern *pattern, bool is_largest)
{
    state->patterns[state->input.pattern_count++] = *pattern;
    for (size_t i = 0; i < pattern->intervals.count; i++)
        dc_claims_add(state->context.claims, pattern->intervals.items[i]);
    if (is_largest && pattern->has_idle_gaps)
        state->context.baseline = fmax(state->context.baseline, pattern->max_gap_level);
}

/* Sets input.remainder to the unclaimed bursts that are more than a pattern's blurred edges, and
 * *charge to their total. */
static decrest_status list_remainder(segmenter *state, double *charge, decrest_error *err)
{
    const dc_pattern_context *context = &state->context;
    dc_interval_list *bursts = &state->input.remainder;
    DC_TRY(dc_find_bursts(context->pool, context->overview, context->claims, context->baseline,
                          remainder_threshold_fraction, bursts, err));
    double min_charge = context->overview->amplitude * dc_get_min_duration_s(context->overview) / 4;
    size_t count = 0;
    *charge = 0;
    for (size_t i = 0; i < bursts->count; i++) {
        double burst_charge =
            dc_overview_compute_charge(context->overview, bursts->items[i], context->baseline);
        if (burst_charge > min_charge &&
            dc_get_duration(bursts->items[i]) >= dc_get_min_duration_s(context->overview)) {
            bursts->items[count++] = bursts->items[i];
            *charge += burst_charge;
        }
    }
    bursts->count = count;
    return DECREST_OK;
}

static decrest_status find_patterns(segmenter *state, decrest_error *err)
{
    dc_search_result result;
    dc_search_hints hints = {.period_s = NAN, .latency_s = NAN};
    DC_TRY(find_first_pattern(state, &result, err));
    while (result.pattern.intervals.count) {
        double charge = dc_pattern_compute_charge(&result.pattern, state->context.baseline);
        bool is_largest =
            result.pattern.intervals.count > 2 && min_pattern_fraction * charge > hints.min_charge;
        hints.min_charge = is_largest ? min_pattern_fraction * charge : hints.min_charge;
        claim_pattern(state, &result.pattern, is_largest);
        DC_TRY(list_remainder(state, &charge, err));
        if (!(charge > hints.min_charge) || state->input.pattern_count == MAX_PATTERN_COUNT)
            break;
        DC_TRY(dc_search_pattern(&state->context, hints, &result, err));
    }
    return DECREST_OK;
}

decrest_status dc_segment_capture(dc_pool *pool, const dc_overview *overview,
                                  dc_segmentation_hints hints, dc_warnings *warnings,
                                  dc_segmentation *segmentation, decrest_error *err)
{
    /* An idle level above the activity is rejected later, with the inference's mean. */
    bool has_idle = hints.idle > 0 && hints.idle < overview->baseline + overview->amplitude / 2;
    segmenter state = {
        .context = {.pool = pool,
                    .overview = overview,
                    .claims.waveform = &overview->waveform,
                    .baseline = has_idle ? hints.idle : overview->baseline,
                    .is_baseline_given = has_idle,
                    .latency_s = hints.latency_s},
        .hints = hints,
        .warnings = warnings,
        .segmentation = segmentation,
    };
    state.input.patterns = state.patterns;
    *segmentation = (dc_segmentation){.method = DECREST_SEGMENTED_BY_WAVEFORM};
    DC_CHECK_ALLOC(state.context.claims.is_claimed = DC_NEW(pool, bool, overview->waveform.count));
    DC_TRY(dc_list_marked_spans(pool, overview, warnings, &state.marks, err));
    DC_TRY(find_patterns(&state, err));
    return dc_classify_populations(&state.context, &state.input, &segmentation->populations,
                                   &segmentation->main_index, err);
}
