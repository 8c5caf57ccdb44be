#include "split/verdict.h"

#include "base/options.h"
#include "split/tradeoffs.h"

enum { MAX_RESTRICTION_COUNT = 5 };

/* A suggested alternative must lower the peak by this fraction. */
static const double MIN_SUGGESTED_REDUCTION = 0.05;

static double compute_change_percent(double before, double after)
{
    return 100 * (after / before - 1);
}

/* Skips empty sentences. Returns NULL if any sentence is NULL, which is a failed allocation. */
static const char *join_sentences(dc_pool *pool, const char *const *sentences, size_t count)
{
    dc_string_list nonempty_sentences = {0};
    for (size_t i = 0; i < count; i++) {
        if (!sentences[i])
            return NULL;
        if (*sentences[i] && !DC_PUSH(pool, nonempty_sentences, sentences[i]))
            return NULL;
    }
    return dc_join_strings(pool, DC_STRINGS(nonempty_sentences), " ");
}

static const char *describe_change(dc_pool *pool, const decrest_split_effect *effect)
{
    const char *origin = effect->before_origin == effect->after_origin
                             ? decrest_origin_name(effect->after_origin)
                             : "measured before, estimated after";
    const char *peak =
        effect->has_gain
            ? dc_format(pool, "The peak falls from %.2f to %.2f %s (%+.1f%%)", effect->before_peak,
                        effect->after_peak, effect->unit,
                        compute_change_percent(effect->before_peak, effect->after_peak))
            : dc_format(pool, "No gain: the peak goes from %.2f to %.2f %s", effect->before_peak,
                        effect->after_peak, effect->unit);
    return peak ? dc_format(
                      pool, "%s, and the latency goes from %.4g to %.4g ms (%+.1f%%), %s.", peak,
                      effect->before_latency_s * 1e3, effect->after_latency_s * 1e3,
                      compute_change_percent(effect->before_latency_s, effect->after_latency_s),
                      origin)
                : NULL;
}

static const char *describe_onset(dc_pool *pool, const decrest_split_effect *effect)
{
    if (isnan(effect->before_onset_v))
        return "";
    if (!effect->has_gain)
        return dc_format(pool, "Throttling begins below %.2f V (estimated).",
                         fmax(effect->before_onset_v, effect->after_onset_v));
    return dc_format(pool, "Throttling begins below %.3f V instead of %.3f V (estimated).",
                     effect->after_onset_v, effect->before_onset_v);
}

static const char *describe_peak_range(dc_pool *pool, const decrest_split_effect *effect)
{
    if (effect->after_origin == DECREST_MEASURED)
        return "";
    return dc_format(pool, "Over all device parameter sets the peak changes by %+.1f%% to %+.1f%%.",
                     compute_change_percent(1, effect->min_peak_fraction),
                     compute_change_percent(1, effect->max_peak_fraction));
}

static const char *describe_checks(dc_pool *pool, const decrest_split_result *result)
{
    static const char *const outputs[] = {
        [DECREST_ON_EMULATOR] = "Outputs are bit-identical on the HTP emulator.",
        [DECREST_ON_CPU] = "Outputs are bit-identical on the CPU; the NPU's were not compared.",
        [DECREST_NOWHERE] = "Outputs were not compared bit for bit.",
    };
    return dc_format(pool, "The compiled schedule has %zu verified barrier%s. %s",
                     result->barrier_count, result->barrier_count == 1 ? "" : "s",
                     result->compares_on_device ? "Outputs are bit-identical on the device."
                                                : outputs[result->identical_on]);
}

/* The inputs for suggesting one of the result's tradeoffs (predictions for other performance modes
 * and latency budgets) as an alternative. */
typedef struct {
    dc_pool *pool;
    const decrest_split_result *result;
    const decrest_split_options *options;
    double peak, latency_s; /* of the original, measured if there is a capture */
} suggestion_context;

static suggestion_context create_suggestion_context(dc_pool *pool,
                                                    const decrest_split_result *result,
                                                    const decrest_split_options *options)
{
    const decrest_profile *original = dc_result_get_baseline_profile(result);
    return (suggestion_context){.pool = pool,
                                .result = result,
                                .options = options,
                                .peak = original->peak,
                                .latency_s = original->latency_s};
}

/* Fills `names` with the options that are set and restrict the search, and returns their count. The
 * tradeoffs assume that none is set. */
static size_t list_restrictions(const decrest_split_options *options, const char **names)
{
    size_t count = 0;
    if (options->at.count)
        names[count++] = DC_OPTION(at);
    if (options->strategy != DECREST_SPREAD)
        names[count++] = DC_OPTION(strategy);
    if (options->form != DECREST_FENCE)
        names[count++] = DC_OPTION(form);
    if (options->max_barriers)
        names[count++] = DC_OPTION(max_barriers);
    if (!isnan(options->pause_s) && !options->measure.command)
        names[count++] = DC_OPTION(pause_s);
    return count;
}

static double compute_latency_budget(const suggestion_context *context)
{
    const decrest_split_options *options = context->options;
    if (options->force)
        return INFINITY;
    return options->max_latency_s > 0 ? options->max_latency_s / context->latency_s - 1
                                      : options->latency_budget;
}

static bool has_default_mode(const suggestion_context *context, const decrest_tradeoff *row)
{
    return row - context->result->tradeoffs < DC_TRADEOFF_BUDGET_COUNT;
}

/* False if the search has already covered the mode and budget of `row`. */
static bool is_untried(const suggestion_context *context, const decrest_tradeoff *row)
{
    const char *names[MAX_RESTRICTION_COUNT];
    return !has_default_mode(context, row) ||
           (row->barrier_count && (row->latency_budget > compute_latency_budget(context) ||
                                   list_restrictions(context->options, names)));
}

/* The fastest untried row whose peak is at most `peak_fraction` of the original's, or NULL. */
static const decrest_tradeoff *find_fastest_tradeoff(const suggestion_context *context,
                                                     double peak_fraction)
{
    const decrest_tradeoff *rows = context->result->tradeoffs, *fastest_row = NULL;
    for (const decrest_tradeoff *row = rows; row < rows + context->result->tradeoff_count; row++)
        if (row->peak_a <= peak_fraction * rows->peak_a && is_untried(context, row) &&
            (!fastest_row || row->latency_s < fastest_row->latency_s))
            fastest_row = row;
    return fastest_row;
}

/* Such as "options.latency_budget set to 10% without options.max_barriers". */
static const char *format_budget_suggestion(const suggestion_context *context,
                                            double latency_budget)
{
    const char *names[MAX_RESTRICTION_COUNT + 2];
    size_t count = list_restrictions(context->options, names);
    if (context->options->max_latency_s > 0)
        names[count++] = DC_OPTION(max_latency_s);
    if (context->options->force)
        names[count++] = DC_OPTION(force);
    const char *joined_names =
        dc_join_strings(context->pool, (decrest_strings){names, count}, " or ");
    return joined_names ? dc_format(context->pool, "%s set to %g%%%s%s", DC_OPTION(latency_budget),
                                    100 * latency_budget, count ? " without " : "", joined_names)
                        : NULL;
}

static const char *describe_alternative(const suggestion_context *context,
                                        const decrest_tradeoff *row)
{
    const decrest_tradeoff *original = context->result->tradeoffs;
    bool changes_mode = !has_default_mode(context, row);
    const char *budget =
        row->barrier_count ? format_budget_suggestion(context, row->latency_budget) : "";
    if (!budget)
        return NULL;
    return dc_format(context->pool,
                     "%s%s%s%s would lower the peak by %.0f%%, for %+.0f%% latency (estimated).",
                     changes_mode ? "The NPU mode " : "", changes_mode ? row->mode : "",
                     changes_mode && *budget ? " with " : "", budget,
                     -compute_change_percent(original->peak_a, row->peak_a),
                     compute_change_percent(original->latency_s, row->latency_s));
}

/* Describes the fastest tradeoff that meets the target, or with no target lowers the peak by
 * MIN_SUGGESTED_REDUCTION. */
static const char *suggest_alternative(const suggestion_context *context)
{
    double target_a = context->result->target_a;
    const decrest_tradeoff *row = find_fastest_tradeoff(
        context, target_a > 0 ? target_a / context->peak : 1 - MIN_SUGGESTED_REDUCTION);
    return row ? describe_alternative(context, row)
               : dc_format(
                     context->pool, "No NPU mode or budget up to %g%% would meet %s (estimated).",
                     100 * context->result->tradeoffs[DC_TRADEOFF_BUDGET_COUNT - 1].latency_budget,
                     DC_OPTION(peak_a));
}

static const char *describe_target(const suggestion_context *context)
{
    const decrest_split_result *result = context->result;
    bool is_met = result->round_count ? result->stopped_by == DECREST_TARGET_MET
                                      : result->effect->after_peak <= result->target_a;
    if (result->target_a == 0)
        return "";
    if (is_met)
        return dc_format(context->pool, "That meets %s.", DC_OPTION(peak_a));
    const char *suggestion = suggest_alternative(context);
    return suggestion ? dc_format(context->pool, "%s is not met. %s", DC_OPTION(peak_a), suggestion)
                      : NULL;
}

static const char *describe_evidence(const decrest_split_result *result)
{
    const decrest_trace_result *trace = result->trace;
    if (!trace)
        return "Current was not measured.";
    if (result->round_count)
        return result->stopped_by == DECREST_OUT_OF_ROUNDS ? "The limit on rounds was reached."
                                                           : "";
    if (!result->barrier_count)
        return "";
    if (trace->alignment && trace->alignment->origin == DECREST_MEASURED)
        return "The split model's current was not measured: record it, and run `decrest compare`.";
    return "The position of each layer in the capture is an estimate. The split model's current "
           "was not measured: record it, and run `decrest compare`.";
}

const char *dc_verdict_describe_split(dc_pool *pool, const decrest_split_result *result,
                                      const decrest_split_options *options)
{
    suggestion_context context = create_suggestion_context(pool, result, options);
    const char *sentences[] = {
        describe_change(pool, result->effect),
        describe_onset(pool, result->effect),
        describe_peak_range(pool, result->effect),
        describe_target(&context),
        describe_checks(pool, result),
        describe_evidence(result),
    };
    return join_sentences(pool, sentences, DC_ARRAY_SIZE(sentences));
}

const char *dc_verdict_describe_skip(dc_pool *pool, const decrest_split_result *result,
                                     const decrest_split_options *options, dc_skip_reason reason,
                                     const char *output_sentence)
{
    suggestion_context context = create_suggestion_context(pool, result, options);
    const char *sentences[] = {
        dc_format(pool, "Not split: %s.", reason.cause),
        reason.remedy ? reason.remedy : suggest_alternative(&context),
        output_sentence,
        describe_evidence(result),
    };
    return join_sentences(pool, sentences, DC_ARRAY_SIZE(sentences));
}
