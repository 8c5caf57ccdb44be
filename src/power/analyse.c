#include "power/analyse.h"

#include "base/options.h"
#include "power/diagnosis.h"
#include "power/droop.h"
#include "power/layer_attribution.h"
#include "power/metrics.h"

#include <math.h>

static const double default_window_s = 1e-4, default_gamma = 2;
static const double bins_per_window = 10; /* the window is that of the moving mean */

static const char *const segmentation_method_names[] = {
    [DECREST_SEGMENTED_BY_MARKER] = "marker",
    [DECREST_SEGMENTED_BY_MARKS] = "marks",
    [DECREST_SEGMENTED_BY_LAYERS] = "layers",
    [DECREST_SEGMENTED_BY_WAVEFORM] = "waveform",
};

typedef struct {
    dc_pool *scratch_pool, *result_pool;
    const decrest_trace_options *options;
    double window_s;
    dc_warnings warnings;

    dc_capture capture;
    dc_timings timings;
    dc_layer_timeline timeline; /* has no layers without options->layers_path */
    double unmatched_fraction;  /* of the layer time, with no model node; NAN without a model */

    dc_overview overview;
    dc_segmentation segmentation;
    dc_diagnosis diagnosis;
} trace_analyser;

/* A population, averaged and aligned with the layer timings. */
typedef struct {
    size_t population_index;
    dc_folded_inference inference;
    dc_layer_attribution attribution; /* has no layers without options->layers_path */
} folded_population;

static double apply_default(double option, double default_value)
{
    return option > 0 ? option : default_value;
}

static decrest_status check_options(const decrest_trace_options *options, decrest_error *err)
{
    if (options->window_s != 0)
        DC_REQUIRE_RANGE(DC_OPTION(window_s), options->window_s, 1e-6, 10, "s");
    DC_TRY(dc_check_non_negative(DC_OPTION(period_s), options->period_s, "s", err));
    DC_TRY(dc_check_non_negative(DC_OPTION(gamma), options->gamma, "", err));
    DC_TRY(dc_check_non_negative(DC_OPTION(supply_v), options->supply_v, "V", err));
    return dc_check_non_negative(DC_OPTION(idle), options->idle, "", err);
}

static decrest_status read_layer_timings(trace_analyser *state, const dc_model *model,
                                         decrest_error *err)
{
    dc_timings *timings = &state->timings;
    DC_TRY(dc_timings_read(state->scratch_pool, state->options->layers_path,
                           state->options->layers_unit, timings, err));
    if (model)
        DC_TRY(
            dc_timings_match(state->scratch_pool, timings, model, &state->unmatched_fraction, err));
    for (size_t i = 0; i < timings->warnings.count; i++)
        DC_WARN(&state->warnings, "%s", timings->warnings.items[i]);
    return dc_layer_timeline_create(state->scratch_pool, timings, NAN, &state->timeline, err);
}

/* Deep-copies capture.raw, the statistics of the raw samples, to the result pool, and appends its
 * notes to the warnings. */
static decrest_status copy_capture_summary(trace_analyser *state, decrest_capture *summary,
                                           decrest_error *err)
{
    dc_pool *pool = state->result_pool;
    *summary = state->capture.raw;
    const char **strings[] = {&summary->format, &summary->column, &summary->unit};
    for (size_t i = 0; i < DC_ARRAY_SIZE(strings); i++)
        if (*strings[i])
            DC_CHECK_ALLOC(*strings[i] = dc_format(pool, "%s", *strings[i]));
    if (summary->outline)
        DC_CHECK_ALLOC(summary->outline =
                           dc_pool_copy(pool, summary->outline, 1, sizeof *summary->outline));
    size_t first_index = state->warnings.messages.count, count = summary->notes.count;
    for (size_t i = 0; i < count; i++)
        DC_WARN(&state->warnings, "%s", summary->notes.items[i]);
    const char **notes = count ? state->warnings.messages.items + first_index : NULL;
    DC_CHECK_ALLOC(summary->notes.items = dc_pool_copy(pool, notes, count, sizeof *notes));
    return DECREST_OK;
}

/* Lists the profiled runs of about the median duration that lie within the capture, assuming that
 * both files use the same clock. */
static decrest_status list_runs_in_capture(const trace_analyser *state, dc_interval_list *runs,
                                           decrest_error *err)
{
    double capture_start_s = state->capture.raw.start_s;
    for (size_t i = 0; i < state->timeline.runs.count; i++) {
        dc_interval run = state->timeline.runs.items[i];
        run = (dc_interval){run.start_s - capture_start_s, run.end_s - capture_start_s};
        if (run.start_s >= 0 && run.end_s <= dc_prefix_sums_get_end_s(&state->overview.waveform) &&
            dc_get_duration(run) >= dc_get_min_duration_s(&state->overview) &&
            fabs(dc_get_duration(run) / state->timeline.duration_s - 1) < 0.2)
            DC_CHECK_ALLOC(DC_PUSH(state->scratch_pool, *runs, run));
    }
    return DECREST_OK;
}

static decrest_status segment_capture(trace_analyser *state, decrest_error *err)
{
    const decrest_trace_options *options = state->options;
    dc_interval_list runs = {0};
    dc_segmentation_hints hints = {
        .period_s = apply_default(options->period_s, NAN),
        .idle = options->has_idle ? options->idle : NAN,
        .latency_s = state->timeline.layer_count ? state->timeline.duration_s : NAN,
        .runs = &runs,
    };
    DC_TRY(dc_overview_read(state->scratch_pool, &state->capture, &state->warnings,
                            &state->overview, err));
    DC_TRY(list_runs_in_capture(state, &runs, err));
    DC_TRY(dc_segment_capture(state->scratch_pool, &state->overview, hints, &state->warnings,
                              &state->segmentation, err));
    size_t population_count = state->segmentation.populations.count;
    if (options->population > population_count)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: %s is %u, but the capture has %zu; omit it to list them",
                       state->capture.path, DC_OPTION(population), options->population,
                       population_count);
    state->diagnosis = (dc_diagnosis){
        .overview = &state->overview,
        .segmentation = &state->segmentation,
        .selected_index =
            options->population ? options->population - 1 : state->segmentation.main_index,
        .is_identified = options->population > 0,
        .has_layers = state->timeline.layer_count > 0,
        .window_s = state->window_s,
        .period_s = hints.period_s,
        .warnings = &state->warnings,
    };
    return DECREST_OK;
}

static decrest_status fold_population(const trace_analyser *state, size_t population_index,
                                      folded_population **population, decrest_error *err)
{
    const dc_pattern *pattern = &state->segmentation.populations.items[population_index].pattern;
    dc_folding_options options = {.window_s = state->window_s,
                                  .idle = state->options->has_idle ? state->options->idle : NAN,
                                  .has_layers = state->timeline.layer_count > 0};
    DC_CHECK_ALLOC(*population = DC_NEW(state->scratch_pool, folded_population, 1));
    (*population)->population_index = population_index;
    DC_TRY(dc_fold_pattern(state->scratch_pool, &state->overview, pattern, options,
                           &(*population)->inference, err));
    if (!options.has_layers)
        return DECREST_OK;
    dc_attribution_input input = {
        .timings = &state->timings,
        .unmatched_fraction = state->unmatched_fraction,
        .inferences = &pattern->intervals,
        .capture_start_s = state->capture.raw.start_s,
        .is_segmented_by_runs = state->segmentation.method == DECREST_SEGMENTED_BY_LAYERS,
    };
    return dc_attribute_layers(state->scratch_pool, state->result_pool, &input,
                               &(*population)->inference, &(*population)->attribution, err);
}

/* Folds the selected population. Unless the options select it, another model's replaces it if the
 * layer timings fit that one better. */
static decrest_status fold_best_population(trace_analyser *state,
                                           folded_population **best_population, decrest_error *err)
{
    dc_diagnosis *diagnosis = &state->diagnosis;
    const dc_population_list *populations = &state->segmentation.populations;
    DC_TRY(fold_population(state, diagnosis->selected_index, best_population, err));
    if (diagnosis->is_identified || !state->timeline.layer_count)
        return DECREST_OK;
    size_t aligned_count = !(*best_population)->attribution.alignment.is_doubtful;
    for (size_t i = 0; i < populations->count; i++) {
        if (populations->items[i].kind != DECREST_POPULATION_INFERENCE ||
            populations->items[i].pattern.unresolved_period_s > 0 || i == diagnosis->selected_index)
            continue;
        folded_population *population;
        DC_TRY(fold_population(state, i, &population, err));
        if (!population->attribution.alignment.is_doubtful && aligned_count++ == 0)
            *best_population = population;
    }
    diagnosis->selected_index = (*best_population)->population_index;
    diagnosis->is_identified = aligned_count == 1;
    return DECREST_OK;
}

/* Sets inference->idle and idle_source, which is DECREST_IDLE_KEPT if nothing is subtracted. */
static decrest_status resolve_idle(trace_analyser *state,
                                   const dc_folded_inference *folded_inference,
                                   decrest_inference *inference, decrest_error *err)
{
    const decrest_trace_options *options = state->options;
    const char *unit = state->capture.raw.unit;
    double idle = options->has_idle ? options->idle : folded_inference->idle.value;
    double mean = dc_prefix_sums_get_mean(&folded_inference->waveform, 0,
                                          folded_inference->ensemble.duration_s);
    if (options->has_idle && idle > 0 && idle >= mean)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: %s is %g %s; expected a value in %s below the inference's mean, %.4g",
                       state->capture.path, DC_OPTION(idle), idle, unit, unit, mean);
    if (isnan(idle))
        DC_WARN(&state->warnings,
                "The capture shows no idle level, so none is subtracted, which lowers PAPR. Record "
                "some idle time, or set %s.",
                DC_OPTION(idle));
    else if (!options->has_idle && idle - state->overview.baseline > 0.1 * (mean - idle))
        DC_WARN(
            &state->warnings,
            "The level beside the inferences, %.3g %s, was subtracted as idle, although the "
            "capture falls to %.3g %s elsewhere. If that level is part of an inference, set %s.",
            idle, unit, state->overview.baseline, unit, DC_OPTION(layers_path));
    inference->idle = isnan(idle) ? 0 : idle;
    inference->idle_source = !options->has_idle && !isnan(idle) ? DECREST_IDLE_MEASURED
                             : idle > 0                         ? DECREST_IDLE_GIVEN
                                                                : DECREST_IDLE_KEPT;
    return DECREST_OK;
}

/* Sets result->inference, alignment and supply. */
static decrest_status measure_inference(trace_analyser *state, folded_population *population,
                                        const dc_device *device, decrest_trace_result *result,
                                        decrest_error *err)
{
    const dc_interval_list *intervals =
        &state->segmentation.populations.items[population->population_index].pattern.intervals;
    dc_metrics_input input = {.inference = &population->inference,
                              .unit = result->capture.unit,
                              .layers = population->attribution.layers,
                              .layer_count = population->attribution.layer_count,
                              .supply_v = apply_default(state->options->supply_v, NAN),
                              .device = device};
    decrest_inference *inference;
    DC_CHECK_ALLOC(inference = DC_NEW(state->result_pool, decrest_inference, 1));
    result->inference = inference;
    if (input.layer_count)
        DC_CHECK_ALLOC(result->alignment =
                           dc_pool_copy(state->result_pool, &population->attribution.alignment, 1,
                                        sizeof *result->alignment));
    inference->segmentation_method = state->segmentation.method;
    inference->found_by = segmentation_method_names[state->segmentation.method];
    inference->count = intervals->count;
    inference->first_start_s = intervals->items[0].start_s + population->inference.bounds.start_s;
    inference->gamma = apply_default(state->options->gamma, default_gamma);
    DC_TRY(resolve_idle(state, &population->inference, inference, err));
    DC_TRY(dc_intervals_compute_period(state->scratch_pool, intervals, &inference->period_s, err));
    DC_TRY(dc_compute_inference_metrics(state->scratch_pool, state->result_pool, &input, inference,
                                        &result->supply, err));
    DC_TRY(dc_diagnose_accuracy(&state->diagnosis, &population->inference, inference, err));
    return dc_diagnose_populations(&state->diagnosis, inference, err);
}

static decrest_status export_populations(const trace_analyser *state, decrest_trace_result *result,
                                         decrest_error *err)
{
    const dc_population_list *list = &state->segmentation.populations;
    decrest_population *populations;
    DC_CHECK_ALLOC(populations = DC_NEW(state->result_pool, decrest_population, list->count));
    for (size_t i = 0; i < list->count; i++) {
        const dc_pattern *pattern = &list->items[i].pattern;
        decrest_time_span *spans;
        DC_CHECK_ALLOC(spans =
                           DC_NEW(state->result_pool, decrest_time_span, pattern->intervals.count));
        for (size_t j = 0; j < pattern->intervals.count; j++)
            spans[j] = (decrest_time_span){pattern->intervals.items[j].start_s,
                                           pattern->intervals.items[j].end_s};
        populations[i] = (decrest_population){
            .kind = list->items[i].kind,
            .name = dc_population_kind_get_name(list->items[i].kind),
            .is_selected = result->inference && i == state->diagnosis.selected_index,
            .spans = spans,
            .count = pattern->intervals.count,
            .duration_s = pattern->duration_s,
            .mean = pattern->level,
        };
    }
    result->populations = populations;
    result->population_count = list->count;
    return DECREST_OK;
}

/* If result->inference stays NULL, the last warning has the cause. */
static decrest_status analyse_capture(trace_analyser *state, const dc_device *device,
                                      decrest_trace_result *result, decrest_error *err)
{
    bool is_valid;
    DC_TRY(
        dc_diagnose_sampling(&state->capture, state->window_s, &state->warnings, &is_valid, err));
    if (!is_valid)
        return DECREST_OK;
    DC_TRY(segment_capture(state, err));
    DC_TRY(dc_diagnose_resolution(&state->diagnosis, &is_valid, err));
    if (!is_valid)
        return DECREST_OK;
    folded_population *population;
    DC_TRY(fold_best_population(state, &population, err));
    if (isnan(population->inference.clipping_level))
        return measure_inference(state, population, device, result, err);
    DC_WARN(&state->warnings,
            "No inference was measured, because the samples saturate at %.4g %s, which hides the "
            "peak. Select a higher range on the meter, or raise the supply's current limit.",
            population->inference.clipping_level, state->capture.raw.unit);
    return DECREST_OK;
}

decrest_status dc_trace_analyse(dc_pool *scratch_pool, dc_pool *result_pool,
                                const char *capture_path, const decrest_trace_options *options,
                                const dc_model *model, const dc_device *device,
                                const decrest_observer *observer, decrest_trace_result *result,
                                decrest_error *err)
{
    trace_analyser state = {.scratch_pool = scratch_pool,
                            .result_pool = result_pool,
                            .options = options,
                            .window_s = apply_default(options->window_s, default_window_s),
                            .warnings = {.pool = result_pool},
                            .unmatched_fraction = NAN};
    *result = (decrest_trace_result){.supply = dc_supply_create_unknown()};
    DC_TRY(check_options(options, err));
    if (options->layers_path)
        DC_TRY(read_layer_timings(&state, model, err));
    DC_TRY(dc_capture_open(scratch_pool, capture_path, &options->capture,
                           state.window_s / bins_per_window, observer, &state.capture, err));
    DC_CHECK_ALLOC(result->path = dc_format(result_pool, "%s", state.capture.path));
    DC_TRY(copy_capture_summary(&state, &result->capture, err));
    DC_TRY(analyse_capture(&state, device, result, err));
    DC_TRY(dc_check_cancelled(observer, err));
    DC_TRY(export_populations(&state, result, err));
    result->notes = DC_STRINGS(state.warnings.messages);
    return DECREST_OK;
}

decrest_status dc_trace_options_check_shareable(const decrest_trace_options *options,
                                                const char *operation, decrest_error *err)
{
    DC_REQUIRE(!options->capture.marks_path && !options->layers_path,
               "%s applies to one capture only; omit it from %s",
               options->layers_path ? DC_OPTION(layers_path) : DC_OPTION(marks_path), operation);
    return DECREST_OK;
}

decrest_status dc_trace_require_inference(const decrest_trace_result *trace, decrest_error *err)
{
    if (trace->inference && !trace->inference->ambiguity)
        return DECREST_OK;
    return dc_fail(err, DECREST_BAD_INPUT, "%s: %s", trace->path,
                   trace->inference ? trace->inference->ambiguity
                                    : trace->notes.items[trace->notes.count - 1]);
}
