#include "abtest/verdict.h"

#include "base/str.h"
#include "base/warnings.h"

#include <math.h>

const char *const *decrest_ab_outcome_names(void)
{
    static const char *const names[] = {
        [DECREST_AB_TOO_FEW_PAIRS] = "too_few_pairs", [DECREST_AB_NO_THROTTLING] = "no_throttling",
        [DECREST_AB_NO_DIFFERENCE] = "no_difference", [DECREST_AB_SPLIT_BETTER] = "split_better",
        [DECREST_AB_SPLIT_WORSE] = "split_worse",     NULL};
    return names;
}

/* Such as "24 pairs at 15% to 11% charge". Returns NULL if out of memory. */
static const char *describe_band(dc_pool *pool, const decrest_ab_band *band)
{
    const char *plural = band->pair_count == 1 ? "" : "s";
    if (isnan(band->min_charge_percent))
        return dc_format(pool, "%zu pair%s", band->pair_count, plural);
    if (band->min_charge_percent == band->max_charge_percent)
        return dc_format(pool, "%zu pair%s at %.0f%% charge", band->pair_count, plural,
                         band->min_charge_percent);
    return dc_format(pool, "%zu pair%s at %.0f%% to %.0f%% charge", band->pair_count, plural,
                     band->max_charge_percent, band->min_charge_percent);
}

static decrest_status add_evidence(dc_warnings *sentences, const decrest_ab_band *band,
                                   decrest_error *err)
{
    const decrest_ab_metrics *original = &band->original, *split = &band->split;
    DC_WARN(sentences, "Slow runs: %.1f%% with barriers, and %.1f%% without.",
            100 * split->slow_fraction, 100 * original->slow_fraction);
    if (original->throttled_fraction + split->throttled_fraction > 0)
        DC_WARN(sentences, "The NPU's clock was limited for %.1f%% and %.1f%% of the time.",
                100 * split->throttled_fraction, 100 * original->throttled_fraction);
    if (original->bcl_interrupt_count + split->bcl_interrupt_count > 0)
        DC_WARN(sentences, "The battery current limiter raised %.2f and %.2f alarms per block.",
                split->bcl_interrupt_count, original->bcl_interrupt_count);
    return DECREST_OK;
}

static decrest_status add_outcome(dc_warnings *sentences, decrest_ab_outcome outcome,
                                  const decrest_ab_band *band, decrest_error *err)
{
    const char *scope;
    DC_CHECK_ALLOC(scope = describe_band(sentences->pool, band));
    switch (outcome) {
    case DECREST_AB_TOO_FEW_PAIRS:
        DC_WARN(sentences, "No verdict from %s; resume the test until it has at least %d.", scope,
                DC_AB_MIN_PAIR_COUNT);
        return DECREST_OK;
    case DECREST_AB_NO_THROTTLING:
        DC_WARN(sentences, "No throttling seen in %s, so the barriers had nothing to prevent.",
                scope);
        return DECREST_OK;
    case DECREST_AB_NO_DIFFERENCE:
        DC_WARN(sentences,
                "There was throttling or there were slow runs in %s, but the variants do not "
                "differ significantly.",
                scope);
        break;
    case DECREST_AB_SPLIT_BETTER:
    case DECREST_AB_SPLIT_WORSE:
        DC_WARN(sentences, "The split model was throttled %s than the original in %s (p = %.3f).",
                outcome == DECREST_AB_SPLIT_BETTER ? "less" : "more", scope, band->p_value);
        break;
    }
    return add_evidence(sentences, band, err);
}

static decrest_status add_cost(dc_warnings *sentences, const decrest_ab_test_result *result,
                               decrest_error *err)
{
    if (!isnan(result->added_latency_margin_s))
        DC_WARN(sentences,
                "Without throttling, the barriers change a latency of %.3f ms by %+.3f ms (95%%: "
                "%+.3f to %+.3f).",
                1e3 * result->original_latency_s, 1e3 * result->added_latency_s,
                1e3 * (result->added_latency_s - result->added_latency_margin_s),
                1e3 * (result->added_latency_s + result->added_latency_margin_s));
    return DECREST_OK;
}

static decrest_status add_setup_notes(dc_warnings *notes, const dc_ab_settings *settings,
                                      decrest_error *err)
{
    if (strcmp(settings->hardware, "npu") != 0)
        DC_WARN(notes, "The unit %s is not a hardware NPU, so this says nothing about one.",
                settings->unit);
    if (isnan(settings->output_error))
        DC_WARN(notes,
                "The comparison of the variants' outputs was inconclusive; use real inputs.");
    if (settings->output_error > 0)
        DC_WARN(notes, "The variants' outputs differ by %.3g%%, which is within the tolerance.",
                100 * settings->output_error);
    return DECREST_OK;
}

static decrest_status add_block_notes(dc_warnings *notes, const decrest_ab_test_result *result,
                                      decrest_error *err)
{
    size_t mains_count = 0, overloaded_count = 0;
    for (size_t i = 0; i < result->block_count; i++) {
        mains_count += result->blocks[i].on_mains == DECREST_YES;
        overloaded_count += result->blocks[i].metrics.p50_latency_s * result->rate_hz > 1;
    }
    if (mains_count)
        DC_WARN(notes, "%zu of %zu blocks ran on external power, which keeps the voltage up.",
                mains_count, result->block_count);
    if (overloaded_count)
        DC_WARN(notes, "%zu of %zu blocks were too slow for %g Hz, and ran back to back.",
                overloaded_count, result->block_count, result->rate_hz);
    return DECREST_OK;
}

static decrest_status add_pair_notes(dc_warnings *notes, const decrest_ab_test_result *result,
                                     decrest_error *err)
{
    const decrest_ab_metrics *original = &result->overall.original;
    if (!result->band_count)
        DC_WARN(notes, "No sensor gave the state of charge.");
    if (isnan(original->throttled_fraction) && isnan(original->bcl_interrupt_count))
        DC_WARN(notes, "The system gave no throttling signal, so the verdict rests on latency.");
    if (isnan(result->original_latency_s))
        DC_WARN(notes, "Every pair had a slow block. If that was the original's, it was throttled "
                       "throughout or compiles to a slower schedule; a test from a higher charge "
                       "distinguishes these.");
    for (size_t i = 0; i < result->band_count; i++) {
        const decrest_ab_band *band = &result->bands[i];
        const char *scope;
        if (band->outcome < DECREST_AB_SPLIT_BETTER || band->outcome == result->outcome)
            continue;
        DC_CHECK_ALLOC(scope = describe_band(notes->pool, band));
        DC_WARN(notes, "The effect was the opposite in %s.", scope);
    }
    return DECREST_OK;
}

decrest_status dc_ab_write_verdict(dc_pool *pool, const dc_ab_record *record,
                                   const decrest_ab_band *band, decrest_ab_test_result *result,
                                   decrest_error *err)
{
    dc_warnings sentences = {.pool = pool}, notes = {.pool = pool};
    DC_TRY(add_outcome(&sentences, result->outcome, band, err));
    DC_TRY(add_cost(&sentences, result, err));
    DC_CHECK_ALLOC(result->verdict = dc_join_strings(pool, DC_STRINGS(sentences.messages), " "));
    DC_TRY(add_setup_notes(&notes, &record->settings, err));
    if (record->had_partial_row)
        DC_WARN(&notes,
                "The file's last line had no newline, so it was ignored as an interrupted write.");
    DC_TRY(add_block_notes(&notes, result, err));
    if (result->overall.pair_count)
        DC_TRY(add_pair_notes(&notes, result, err));
    result->notes = DC_STRINGS(notes.messages);
    return DECREST_OK;
}
