#include "power/populations.h"

#include "base/number.h"
#include "power/modes.h"

#include <stdlib.h>

enum { MAX_POPULATION_COUNT = 24 };

static const double min_family_correlation = 0.85;
static const double max_bridged_fraction = 0.05; /* of an inference that may be missing */

/* Another model is an inference too if it has this much of the main one's charge and count. */
static const double min_model_charge_fraction = 0.2, min_model_count_fraction = 0.02;

typedef struct {
    const dc_pattern_context *context;
    const dc_population_input *input;
    dc_population_list *populations;
    size_t *family_ids; /* per pattern */
    dc_interval_list unclassified, incomplete;
} population_classifier;

const char *dc_population_kind_get_name(decrest_population_kind kind)
{
    static const char *const names[] = {
        [DECREST_POPULATION_INFERENCE] = "inference",
        [DECREST_POPULATION_THROTTLED] = "throttled",
        [DECREST_POPULATION_SLOW] = "slow",
        [DECREST_POPULATION_WARM_UP] = "warm-up",
        [DECREST_POPULATION_UNMARKED] = "unmarked",
        [DECREST_POPULATION_INCOMPLETE] = "incomplete",
        [DECREST_POPULATION_LOADING] = "loading",
        [DECREST_POPULATION_OTHER] = "other",
    };
    return names[kind];
}

size_t dc_populations_count(const dc_population_list *populations, size_t family_id,
                            decrest_population_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < populations->count; i++)
        if (populations->items[i].family_id == family_id && populations->items[i].kind == kind)
            count += populations->items[i].pattern.intervals.count;
    return count;
}

static double get_start_s(const dc_pattern *pattern)
{
    return pattern->intervals.items[0].start_s;
}

static double get_height(const population_classifier *classifier, const dc_pattern *pattern)
{
    return pattern->level - classifier->context->overview->baseline;
}

/* The charge of one occurrence. Throttling hardly changes it. */
static double compute_run_charge(const population_classifier *classifier, const dc_pattern *pattern)
{
    return pattern->duration_s * get_height(classifier, pattern);
}

/* The correlation of two patterns' shapes, at the best phase if either one's is unknown. */
static double correlate_patterns(const dc_prefix_sums *waveform, const dc_pattern *a,
                                 const dc_pattern *b)
{
    size_t padding = a->is_back_to_back ? 0 : b->template.padding;
    dc_shape template = dc_shape_combine(waveform, &a->intervals, padding, 0.5);
    dc_shape shape = dc_shape_combine(waveform, &b->intervals, padding, 0.5);
    size_t phase_count = a->has_known_start && b->has_known_start ? 1 : DC_SHAPE_POINT_COUNT;
    double max_correlation = 0;
    for (size_t phase = 0; phase < phase_count; phase++) {
        max_correlation = fmax(max_correlation, dc_shape_correlate(&shape, &template));
        float first_point = shape.points[0];
        memmove(shape.points, shape.points + 1, sizeof shape.points - sizeof first_point);
        shape.points[DC_SHAPE_POINT_COUNT - 1] = first_point;
    }
    return max_correlation;
}

/* Runs of one model have one shape, and do about the same work. Only a warm-up does much more. */
static size_t find_family(const population_classifier *classifier, size_t pattern_index)
{
    const dc_pattern *patterns = classifier->input->patterns, *b = &patterns[pattern_index];
    for (const dc_pattern *a = patterns; a < b; a++) {
        double charge_ratio = compute_run_charge(classifier, b) / compute_run_charge(classifier, a);
        const dc_pattern *longer = charge_ratio > 1 ? b : a, *shorter = charge_ratio > 1 ? a : b;
        bool is_warm_up =
            longer->intervals.items[longer->intervals.count - 1].start_s < get_start_s(shorter);
        if ((is_warm_up || (charge_ratio > 0.5 && charge_ratio < 2)) &&
            correlate_patterns(&classifier->context->overview->waveform, a, b) >
                (is_warm_up ? 0.95 : min_family_correlation))
            return classifier->family_ids[a - patterns];
    }
    return pattern_index;
}

static bool is_incomplete(const dc_overview *overview, dc_interval interval)
{
    return dc_intervals_compute_overlap_s(&overview->gaps,
                                          dc_get_subinterval(interval, -0.05, 1.05)) >
           max_bridged_fraction * dc_get_duration(interval);
}

/* Adds `population` with `intervals` instead of its own, unless they are empty. It joins one of
 * the same family, kind, duration and level. */
static decrest_status add_population(population_classifier *classifier, dc_population population,
                                     dc_interval_list intervals, decrest_error *err)
{
    const dc_pattern_context *context = classifier->context;
    if (!intervals.count)
        return DECREST_OK;
    population.pattern.intervals = intervals;
    dc_pattern_measure(context, &population.pattern);
    for (size_t i = 0; i < classifier->populations->count; i++) {
        dc_population *other = &classifier->populations->items[i];
        if (other->family_id == population.family_id && other->kind == population.kind &&
            dc_is_near(population.pattern.duration_s, other->pattern.duration_s, 0.05) &&
            dc_is_near(get_height(classifier, &population.pattern),
                       get_height(classifier, &other->pattern), 0.15) &&
            other->pattern.has_known_start && population.pattern.has_known_start &&
            other->pattern.is_back_to_back == population.pattern.is_back_to_back) {
            DC_TRY(dc_intervals_append(context->pool, &other->pattern.intervals, &intervals, err));
            dc_pattern_measure(context, &other->pattern);
            return DECREST_OK;
        }
    }
    DC_CHECK_ALLOC(DC_PUSH(context->pool, *classifier->populations, population));
    return DECREST_OK;
}

/* Adds a population for each mode of `intervals`, fastest first. */
static decrest_status add_modes(population_classifier *classifier, dc_population population,
                                dc_interval_list intervals, decrest_error *err)
{
    const dc_pattern_context *context = classifier->context;
    DC_LIST(dc_interval_list) pending_modes = {0};
    DC_CHECK_ALLOC(DC_PUSH(context->pool, pending_modes, intervals));
    while (pending_modes.count) {
        dc_interval_list mode = pending_modes.items[--pending_modes.count], slow_mode = {0};
        if (classifier->populations->count + pending_modes.count < MAX_POPULATION_COUNT)
            DC_TRY(dc_split_modes(context->pool, &context->overview->waveform, &mode, &slow_mode,
                                  err));
        if (slow_mode.count)
            DC_CHECK_ALLOC(DC_PUSH(context->pool, pending_modes, slow_mode) &&
                           DC_PUSH(context->pool, pending_modes, mode));
        else
            DC_TRY(add_population(classifier, population, mode, err));
    }
    return DECREST_OK;
}

/* Adds a pattern's occurrences. One unmarked occurrence is taken for a lost mark. */
static decrest_status add_pattern(population_classifier *classifier, size_t pattern_index,
                                  decrest_error *err)
{
    dc_pool *pool = classifier->context->pool;
    const dc_interval_list *marks = classifier->input->marks;
    classifier->family_ids[pattern_index] = find_family(classifier, pattern_index);
    dc_population population = {.pattern = classifier->input->patterns[pattern_index],
                                .family_id = classifier->family_ids[pattern_index]};
    dc_interval_list intervals = {0}, unmarked_intervals = {0};
    for (size_t i = 0; i < population.pattern.intervals.count; i++) {
        dc_interval interval = population.pattern.intervals.items[i];
        bool is_unmarked = marks && dc_intervals_compute_overlap_s(marks, interval) <
                                        dc_get_duration(interval) / 2;
        dc_interval_list *list = is_incomplete(classifier->context->overview, interval)
                                     ? &classifier->incomplete
                                 : is_unmarked ? &unmarked_intervals
                                               : &intervals;
        DC_CHECK_ALLOC(DC_PUSH(pool, *list, interval));
    }
    if (unmarked_intervals.count == 1 && intervals.count) {
        DC_TRY(dc_intervals_append(pool, &intervals, &unmarked_intervals, err));
        unmarked_intervals.count = 0;
    }
    DC_TRY(add_modes(classifier, population, intervals, err));
    population.kind = DECREST_POPULATION_UNMARKED;
    return add_population(classifier, population, unmarked_intervals, err);
}

/* Whether `slower` could be `faster` at a lower clock: the same work, at a lower current. */
static bool is_throttled(const population_classifier *classifier, const dc_pattern *slower,
                         const dc_pattern *faster)
{
    return slower->duration_s > 1.05 * faster->duration_s &&
           get_height(classifier, slower) < 0.95 * get_height(classifier, faster);
}

/* The unthrottled runs are the most frequent ones, unless those are throttled runs of a mode that
 * repeats. */
static bool is_better_base(const population_classifier *classifier, const dc_pattern *pattern,
                           const dc_pattern *base)
{
    bool is_majority = pattern->intervals.count > base->intervals.count ||
                       (pattern->intervals.count == base->intervals.count &&
                        pattern->duration_s < base->duration_s);
    const dc_pattern *majority = is_majority ? pattern : base,
                     *minority = is_majority ? base : pattern;
    bool is_majority_throttled =
        minority->intervals.count >= 3 && is_throttled(classifier, majority, minority) &&
        compute_run_charge(classifier, minority) > 0.6 * compute_run_charge(classifier, majority);
    return is_majority != is_majority_throttled;
}

/* Whether each occurrence of `a` is followed by one of `b`, or the reverse, from the start. */
static bool are_interleaved(const dc_pattern *a, const dc_pattern *b)
{
    return a->intervals.count >= 3 &&
           dc_is_near((double)a->intervals.count, (double)b->intervals.count, 0.25) &&
           fabs(get_start_s(a) - get_start_s(b)) < a->duration_s + a->gap_s &&
           a->gap_s > b->duration_s && b->gap_s > a->duration_s;
}

/* Sums over the populations of a family that are not yet classified otherwise. */
typedef struct {
    dc_population *base; /* its unthrottled runs; may be NULL */
    size_t count;
    double charge, duration_s;
} family_summary;

static family_summary summarize_family(const population_classifier *classifier, size_t family_id)
{
    family_summary summary = {0};
    for (size_t i = 0; i < classifier->populations->count; i++) {
        dc_population *population = &classifier->populations->items[i];
        const dc_pattern *pattern = &population->pattern;
        if (population->family_id != family_id || population->kind != DECREST_POPULATION_INFERENCE)
            continue;
        summary.count += pattern->intervals.count;
        summary.charge +=
            dc_pattern_compute_charge(pattern, classifier->context->overview->baseline);
        summary.duration_s += (double)pattern->intervals.count * pattern->duration_s;
        if (!summary.base || is_better_base(classifier, pattern, &summary.base->pattern))
            summary.base = population;
    }
    return summary;
}

/* Time counts as well as charge, because data transfers can draw more current than inferences. */
static double compute_family_score(family_summary summary)
{
    double repetition_factor = summary.count >= 3 ? 1 : summary.count == 2 ? 0.6 : 0.01;
    return repetition_factor * sqrt(fmax(0, summary.charge) * summary.duration_s);
}

static bool is_comparable(family_summary summary, family_summary main_summary)
{
    return summary.count >= (main_summary.count < 3 ? main_summary.count : 3) &&
           (double)summary.count > min_model_count_fraction * (double)main_summary.count &&
           summary.charge > min_model_charge_fraction * main_summary.charge;
}

/* The most important family, or the first of those that alternate with it. */
static family_summary select_main_family(const population_classifier *classifier)
{
    family_summary main_summary = summarize_family(classifier, 0);
    if (classifier->input->is_first_preferred)
        return main_summary;
    for (size_t i = 1; i < classifier->input->pattern_count; i++) {
        family_summary summary = summarize_family(classifier, i);
        if (compute_family_score(summary) > compute_family_score(main_summary))
            main_summary = summary;
    }
    for (size_t i = 0; main_summary.count >= 3 && i < classifier->input->pattern_count; i++) {
        family_summary summary = summarize_family(classifier, i);
        if (summary.base && is_comparable(summary, main_summary) &&
            are_interleaved(&summary.base->pattern, &main_summary.base->pattern) &&
            get_start_s(&summary.base->pattern) < get_start_s(&main_summary.base->pattern))
            main_summary = summary;
    }
    return main_summary;
}

static decrest_population_kind classify_mode(const population_classifier *classifier,
                                             const dc_pattern *pattern, const dc_pattern *base)
{
    const dc_interval_list *intervals = &pattern->intervals;
    if (pattern == base || are_interleaved(pattern, base)) /* another model of a similar shape */
        return DECREST_POPULATION_INFERENCE;
    if (pattern->duration_s < 1.05 * base->duration_s)
        return DECREST_POPULATION_OTHER;
    if (intervals->items[intervals->count - 1].start_s < get_start_s(base) &&
        intervals->count <= (base->intervals.count + 3) / 4)
        return DECREST_POPULATION_WARM_UP;
    return is_throttled(classifier, pattern, base) ? DECREST_POPULATION_THROTTLED
                                                   : DECREST_POPULATION_SLOW;
}

/* Gives each population its kind. A family that is not a model's is another load. */
static void classify_families(population_classifier *classifier, family_summary main_summary)
{
    for (size_t family_id = 0; family_id < classifier->input->pattern_count; family_id++) {
        family_summary summary = summarize_family(classifier, family_id);
        bool is_model = summary.base &&
                        (summary.base == main_summary.base || is_comparable(summary, main_summary));
        for (size_t i = 0; i < classifier->populations->count; i++) {
            dc_population *population = &classifier->populations->items[i];
            if (population->family_id != family_id)
                continue;
            if (!is_model)
                population->kind = DECREST_POPULATION_OTHER;
            else if (population->kind == DECREST_POPULATION_INFERENCE)
                population->kind =
                    classify_mode(classifier, &population->pattern, &summary.base->pattern);
        }
    }
}

/* Moves the other loads that hardly repeat to classifier->unclassified. */
static decrest_status unclassify_rare_loads(population_classifier *classifier, decrest_error *err)
{
    dc_population_list *populations = classifier->populations;
    size_t count = 0;
    for (size_t i = 0; i < populations->count; i++) {
        dc_population population = populations->items[i];
        if (population.kind == DECREST_POPULATION_OTHER && population.pattern.intervals.count < 3)
            DC_TRY(dc_intervals_append(classifier->context->pool, &classifier->unclassified,
                                       &population.pattern.intervals, err));
        else
            populations->items[count++] = population;
    }
    populations->count = count;
    return DECREST_OK;
}

/* Adds the activity that belongs to no family. Loading is longer than an inference. */
static decrest_status add_unclassified(population_classifier *classifier,
                                       dc_interval first_inference, decrest_error *err)
{
    const dc_pattern_context *context = classifier->context;
    dc_interval_list loading_intervals = {0}, truncated_intervals = {0}, other_intervals = {0};
    DC_TRY(dc_intervals_append(context->pool, &classifier->unclassified,
                               &classifier->input->remainder, err));
    for (size_t i = 0; i < classifier->unclassified.count; i++) {
        dc_interval interval = classifier->unclassified.items[i];
        bool is_loading = interval.start_s < first_inference.start_s &&
                          dc_get_duration(interval) > dc_get_duration(first_inference);
        bool is_truncated = dc_overview_is_truncated(context->overview, interval) ||
                            is_incomplete(context->overview, interval);
        dc_interval_list *list = is_loading     ? &loading_intervals
                                 : is_truncated ? &truncated_intervals
                                                : &other_intervals;
        DC_CHECK_ALLOC(DC_PUSH(context->pool, *list, interval));
    }
    DC_TRY(dc_intervals_append(context->pool, &truncated_intervals, &classifier->incomplete, err));
    dc_population population = {.kind = DECREST_POPULATION_LOADING, .family_id = SIZE_MAX};
    DC_TRY(add_population(classifier, population, loading_intervals, err));
    population.kind = DECREST_POPULATION_INCOMPLETE;
    DC_TRY(add_population(classifier, population, truncated_intervals, err));
    population.kind = DECREST_POPULATION_OTHER;
    return add_population(classifier, population, other_intervals, err);
}

static int compare_populations(const void *left, const void *right)
{
    const dc_population *a = left, *b = right;
    int order =
        (a->kind != DECREST_POPULATION_INFERENCE) - (b->kind != DECREST_POPULATION_INFERENCE);
    return order ? order : dc_compare_values(get_start_s(&a->pattern), get_start_s(&b->pattern));
}

decrest_status dc_classify_populations(const dc_pattern_context *context,
                                       const dc_population_input *input,
                                       dc_population_list *populations, size_t *main_index,
                                       decrest_error *err)
{
    population_classifier classifier = {
        .context = context, .input = input, .populations = populations};
    *populations = (dc_population_list){0};
    DC_CHECK_ALLOC(classifier.family_ids = DC_NEW(context->pool, size_t, input->pattern_count));
    for (size_t i = 0; i < input->pattern_count; i++)
        DC_TRY(add_pattern(&classifier, i, err));
    family_summary main_summary = select_main_family(&classifier);
    classify_families(&classifier, main_summary);

    size_t main_family_id = main_summary.base ? main_summary.base->family_id : SIZE_MAX;
    dc_interval first_inference =
        main_summary.base ? main_summary.base->pattern.intervals.items[0] : (dc_interval){0};
    DC_TRY(unclassify_rare_loads(&classifier, err));
    DC_TRY(add_unclassified(&classifier, first_inference, err));
    if (populations->count)
        qsort(populations->items, populations->count, sizeof *populations->items,
              compare_populations);
    *main_index = SIZE_MAX;
    for (size_t i = populations->count; i-- > 0;)
        if (populations->items[i].kind == DECREST_POPULATION_INFERENCE &&
            populations->items[i].family_id == main_family_id)
            *main_index = i;
    return DECREST_OK;
}
