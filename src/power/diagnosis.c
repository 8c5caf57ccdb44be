#include "power/diagnosis.h"

#include "base/options.h"
#include "power/nesting.h"

static const double min_window_count = 40;        /* in a capture that is long enough to analyse */
static const double max_sample_period_s = 0.5e-3; /* a longer one attenuates a 1 ms burst */

/* Other loads get a warning if they have this fraction of the inferences' charge. */
static const double min_reported_charge_fraction = 0.05;

decrest_status dc_diagnose_sampling(const dc_capture *capture, double window_s,
                                    dc_warnings *warnings, bool *is_searchable, decrest_error *err)
{
    double sample_period_s = dc_get_sample_period_s(capture);
    if (sample_period_s > fmax(max_sample_period_s, window_s))
        DC_WARN(warnings, "The sample rate is below 2 kHz, so bursts of 1 ms are not resolved and "
                          "peaks are underestimated.");
    if (capture->raw.holds_means)
        DC_WARN(warnings, "Each sample is a mean over an interval, which hides any shorter peak.");
    double min_duration_s =
        fmax(min_window_count * window_s, 2 * dc_min_inference_sample_count * sample_period_s);
    *is_searchable = false;
    if (strcmp(capture->raw.unit, "V") == 0)
        DC_WARN(warnings,
                "No inference was searched for, because the signal is a voltage. If it is the drop "
                "across a shunt, set %s.",
                DC_OPTION(shunt_ohm));
    else if ((double)capture->bin_count * capture->bin_width_s < min_duration_s)
        DC_WARN(warnings,
                "No inference was searched for, because the capture is too short: it must last at "
                "least %.3g ms. Record for longer, or reduce %s.",
                min_duration_s * 1e3, DC_OPTION(window_s));
    else
        *is_searchable = true;
    return DECREST_OK;
}

static const dc_population *get_selected_population(const dc_diagnosis *diagnosis)
{
    const dc_population_list *populations = &diagnosis->segmentation->populations;
    return diagnosis->selected_index < populations->count
               ? &populations->items[diagnosis->selected_index]
               : NULL;
}

/* A sensor whose sample period exceeds the latency shows a sequence of inferences as a plateau. */
static bool is_plateau(const dc_pattern *pattern)
{
    return pattern->duration_s > 1 &&
           dc_shape_compute_inner_deviation(&pattern->template) < 0.01 * pattern->level;
}

decrest_status dc_diagnose_resolution(const dc_diagnosis *diagnosis, bool *is_measurable,
                                      decrest_error *err)
{
    const dc_segmentation *segmentation = diagnosis->segmentation;
    const dc_population *population = get_selected_population(diagnosis);
    double unresolved_period_s =
        population ? population->pattern.unresolved_period_s : segmentation->unresolved_period_s;
    *is_measurable = false;
    if (unresolved_period_s > 0)
        DC_WARN(diagnosis->warnings,
                "No inference was resolved: the waveform's period is %.3g ms, and an inference "
                "must span at least %g samples of %.3g ms. Increase the sample rate, or set %s to "
                "read a shorter range. If that period is only ripple, set %s.",
                unresolved_period_s * 1e3, dc_min_inference_sample_count,
                diagnosis->overview->waveform.step_s * 1e3, DC_OPTION(to_s), DC_OPTION(period_s));
    else if (population && is_plateau(&population->pattern) && !population->pattern.is_hinted &&
             !diagnosis->is_identified)
        DC_WARN(diagnosis->warnings,
                "No inference was resolved: the load is constant for %.3g s at a time, which "
                "happens when an inference is shorter than a sample. Increase the sample rate, or "
                "set %s.",
                population->pattern.duration_s, DC_OPTION(period_s));
    else if (population)
        *is_measurable = true;
    else if (!isnan(diagnosis->period_s) && !segmentation->populations.count)
        DC_WARN(diagnosis->warnings,
                "No inference was found that repeats about every %.3g ms. Correct %s, or omit it.",
                diagnosis->period_s * 1e3, DC_OPTION(period_s));
    else if (diagnosis->overview->gaps.count &&
             dc_populations_count(&segmentation->populations, SIZE_MAX,
                                  DECREST_POPULATION_INCOMPLETE))
        DC_WARN(diagnosis->warnings,
                "No inference was averaged, because each one has too many missing samples. Record "
                "again, at a sample rate that the host can sustain.");
    else
        DC_WARN(diagnosis->warnings,
                "No inference was found: the waveform has neither a complete burst nor a period. "
                "Record several inferences with idle time around them, or set %s, %s or %s.",
                DC_OPTION(marker), DC_OPTION(marks_path), DC_OPTION(period_s));
    return DECREST_OK;
}

decrest_status dc_diagnose_accuracy(const dc_diagnosis *diagnosis,
                                    const dc_folded_inference *folded_inference,
                                    const decrest_inference *inference, decrest_error *err)
{
    dc_warnings *warnings = diagnosis->warnings;
    const dc_overview *overview = diagnosis->overview;
    const dc_pattern *pattern = &get_selected_population(diagnosis)->pattern;
    if (!folded_inference->has_known_start && !diagnosis->has_layers)
        DC_WARN(warnings,
                "The inferences are assumed to run back to back, and to start at the waveform's "
                "minimum. If the device is idle between them, set %s.",
                DC_OPTION(idle));
    if (inference->latency_s.value > 1 && !diagnosis->has_layers && !pattern->is_hinted)
        DC_WARN(warnings,
                "The detected inference is %.3g s long. If it is a sequence of inferences, set %s.",
                inference->latency_s.value, DC_OPTION(period_s));
    if (pattern->pause_s > 0 && !pattern->is_hinted && !pattern->has_exact_edges)
        DC_WARN(
            warnings,
            "Each inference includes a pause at the idle level. If the work on one side of it is "
            "not the model's, set %s or %s.",
            DC_OPTION(marker), DC_OPTION(layers_path));
    if (overview->signal.capture->has_voltage && !folded_inference->ensemble.has_voltage)
        DC_WARN(warnings, "The voltage was not used, because too many of its samples are missing.");
    if (inference->folded < 3) /* the number of inferences averaged */
        DC_WARN(warnings,
                "With fewer than 3 inferences, a glitch can determine the peak; record more.");
    if (inference->profile.window_s >
        1.01 * fmax(diagnosis->window_s, dc_get_sample_period_s(overview->signal.capture)))
        DC_WARN(warnings, "The inference is so long that the window was widened to %.3g ms.",
                inference->profile.window_s * 1e3);
    double median_peak = inference->own_peak;
    double noise = overview->noise * sqrt(overview->waveform.step_s / inference->profile.window_s);
    if (median_peak > 1.04 * inference->peak.value + fmin(3 * noise, 0.06 * inference->peak.value))
        DC_WARN(warnings,
                "The median peak of the individual inferences is %.0f%% above the peak of their "
                "mean, because of noise or jitter in the bursts.",
                100 * (median_peak / inference->peak.value - 1));
    return DECREST_OK;
}

static decrest_status warn_about_exclusions(const dc_diagnosis *diagnosis, decrest_error *err)
{
    const dc_population_list *populations = &diagnosis->segmentation->populations;
    const dc_pattern *selected_pattern = &get_selected_population(diagnosis)->pattern;
    double baseline = diagnosis->overview->baseline;
    double min_charge =
        min_reported_charge_fraction * dc_pattern_compute_charge(selected_pattern, baseline);
    const char *list = NULL;
    for (size_t i = 0; i < populations->count; i++) {
        const dc_population *population = &populations->items[i];
        const dc_pattern *pattern = &population->pattern;
        if (pattern == selected_pattern ||
            (population->kind == DECREST_POPULATION_OTHER &&
             dc_overview_sum_charges(diagnosis->overview, &pattern->intervals, baseline) <
                 min_charge))
            continue;
        DC_CHECK_ALLOC(list = dc_format(diagnosis->warnings->pool,
                                        "%s%spopulation %zu (%s, %zu x %.1f ms)", list ? list : "",
                                        list ? ", " : "", i + 1,
                                        dc_population_kind_get_name(population->kind),
                                        pattern->intervals.count, pattern->duration_s * 1e3));
    }
    if (list)
        DC_WARN(diagnosis->warnings, "Not averaged: %s.", list);
    return DECREST_OK;
}

static decrest_status report_throttling(const dc_diagnosis *diagnosis, decrest_inference *inference,
                                        decrest_error *err)
{
    const dc_population_list *populations = &diagnosis->segmentation->populations;
    size_t family_id = get_selected_population(diagnosis)->family_id;
    size_t throttled_count =
        dc_populations_count(populations, family_id, DECREST_POPULATION_THROTTLED);
    size_t count = throttled_count +
                   dc_populations_count(populations, family_id, DECREST_POPULATION_INFERENCE) +
                   dc_populations_count(populations, family_id, DECREST_POPULATION_SLOW);
    inference->throttled_fraction = (double)throttled_count / (double)count;
    if (throttled_count)
        DC_WARN(
            diagnosis->warnings,
            "%zu of %zu inferences (%.0f%%) are throttled: they take longer, at a lower current.",
            throttled_count, count, 100 * inference->throttled_fraction);
    return DECREST_OK;
}

/* Whether unexplained activity touches either end of a short back-to-back sequence, as a model's
 * first and last layers touch its repeated blocks. */
static bool can_be_blocks(const dc_diagnosis *diagnosis, const dc_pattern *pattern)
{
    const dc_interval_list *intervals = &pattern->intervals;
    const dc_population_list *populations = &diagnosis->segmentation->populations;
    if (!(pattern->gap_s < pattern->duration_s / 4) || intervals->count > DC_MAX_BLOCK_COUNT)
        return false;
    dc_interval range = {intervals->items[0].start_s - pattern->duration_s / 2,
                         intervals->items[intervals->count - 1].end_s + pattern->duration_s / 2};
    if (dc_overview_is_truncated(diagnosis->overview,
                                 dc_get_subinterval(range, -1 / (double)intervals->count, 1)))
        return false;
    double overlap_s = 0;
    for (size_t i = 0; i < populations->count; i++)
        if (populations->items[i].kind >= DECREST_POPULATION_LOADING)
            overlap_s +=
                dc_intervals_compute_overlap_s(&populations->items[i].pattern.intervals, range);
    return overlap_s > pattern->duration_s / 4;
}

/* Runs of one model draw about the same charge, and form few modes. Random loads do neither. */
static bool is_irregular(const dc_diagnosis *diagnosis, const dc_population *population)
{
    enum { SUBSAMPLE_COUNT = 63, MAX_MODE_COUNT = 7 };
    const dc_population_list *populations = &diagnosis->segmentation->populations;
    const dc_interval_list *intervals = &population->pattern.intervals;
    float charges[SUBSAMPLE_COUNT];
    size_t count = dc_get_subsample_count(intervals->count, SUBSAMPLE_COUNT), mode_count = 0;
    for (size_t i = 0; i < count; i++)
        charges[i] = (float)dc_overview_compute_charge(
            diagnosis->overview,
            intervals->items[dc_get_subsample_index(intervals->count, SUBSAMPLE_COUNT, i)],
            population->pattern.gap_level);
    for (size_t i = 0; i < populations->count; i++)
        mode_count += populations->items[i].family_id == population->family_id;
    return mode_count > MAX_MODE_COUNT || (population->family_id == SIZE_MAX && count > 1) ||
           (!population->pattern.is_back_to_back &&
            dc_select_quantile(charges, count, 0.75) >
                1.35 * dc_select_quantile(charges, count, 0.25));
}

static decrest_status warn_about_ambiguity(const dc_diagnosis *diagnosis, decrest_error *err)
{
    const dc_population_list *populations = &diagnosis->segmentation->populations;
    const dc_pattern *pattern = &get_selected_population(diagnosis)->pattern;
    dc_warnings *warnings = diagnosis->warnings;
    bool has_several_models =
        populations->count > 1 && populations->items[1].kind == DECREST_POPULATION_INFERENCE;
    bool is_confirmed =
        pattern->is_hinted || diagnosis->segmentation->method != DECREST_SEGMENTED_BY_WAVEFORM;
    if (!is_confirmed && is_irregular(diagnosis, get_selected_population(diagnosis)))
        DC_WARN(warnings,
                "The averaged bursts differ too much to be runs of one model. Record without other "
                "loads and with one input size, or set %s or %s.",
                DC_OPTION(marker), DC_OPTION(layers_path));
    else if (has_several_models && !diagnosis->is_identified)
        DC_WARN(warnings,
                "The capture holds different workloads, and population %zu was averaged. Set %s or "
                "%s to select the model's.",
                diagnosis->selected_index + 1, DC_OPTION(population), DC_OPTION(layers_path));
    else if (pattern->alternative_duration_s > 0)
        DC_WARN(warnings,
                "An inference may take %.3g ms instead of %.3g ms, because equal blocks of one "
                "model look like a batch of inferences. Set %s or %s.",
                pattern->alternative_duration_s * 1e3, pattern->duration_s * 1e3,
                DC_OPTION(period_s), DC_OPTION(layers_path));
    else if (!is_confirmed && can_be_blocks(diagnosis, pattern))
        DC_WARN(
            warnings,
            "The repetitions adjoin other activity, so they may be the blocks of one "
            "inference. Record several inferences with idle time between them, or set %s or %s.",
            DC_OPTION(period_s), DC_OPTION(layers_path));
    else if (!is_confirmed && pattern->pause_s > 0.15 * pattern->duration_s)
        DC_WARN(warnings,
                "Each inference includes %.3g ms at the idle level, so it may be two workloads. "
                "Set %s, %s or %s.",
                pattern->pause_s * 1e3, DC_OPTION(marker), DC_OPTION(period_s),
                DC_OPTION(layers_path));
    else if (!is_confirmed && !diagnosis->is_identified && pattern->intervals.count == 1)
        DC_WARN(warnings,
                "Nothing in the capture repeats, so its largest burst was taken for the inference. "
                "Record several inferences, or set %s or %s.",
                DC_OPTION(population), DC_OPTION(layers_path));
    return DECREST_OK;
}

decrest_status dc_diagnose_populations(const dc_diagnosis *diagnosis, decrest_inference *inference,
                                       decrest_error *err)
{
    const dc_string_list *messages = &diagnosis->warnings->messages;
    DC_TRY(report_throttling(diagnosis, inference, err));
    DC_TRY(warn_about_exclusions(diagnosis, err));
    size_t warning_count = messages->count;
    DC_TRY(warn_about_ambiguity(diagnosis, err));
    inference->ambiguity = messages->count > warning_count ? messages->items[warning_count] : NULL;
    return DECREST_OK;
}
