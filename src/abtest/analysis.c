/* A variant's baseline is its median latency without throttling. A run is slow if it exceeds that
 * by SLOW_MARGIN of the baseline, so the barriers' own latency does not count as throttling. */
#include "abtest/analysis.h"

#include "abtest/randomization.h"
#include "abtest/verdict.h"
#include "base/quantile.h"
#include "power/statistics.h"

#include <math.h>
#include <string.h>

enum { ORIGINAL, SPLIT, VARIANT_COUNT };

/* A disturbance may add a fixed time to a run or scale it, and then the longer variant has fewer
 * slow runs by one definition of the margin, or more by the other. An effect must hold by both. */
enum { SLOW_BY_OWN_MARGIN, SLOW_BY_EQUAL_MARGIN, THROTTLED_READINGS, BCL_INTERRUPTS };

static const double SLOW_MARGIN = 0.15, BASELINE_QUANTILE = 0.05, BAND_WIDTH_PERCENT = 5;
static const double SIGNIFICANCE_LEVEL = 0.01;

/* Smaller differences and fractions of slow runs are ordinary scheduling noise. */
static const double MIN_SLOW_DIFFERENCE = 0.01, MIN_SLOW_FRACTION = 0.05;

#define METRIC_FIELD(field) {#field, offsetof(decrest_ab_metrics, field)}

const dc_ab_metric_field dc_ab_metric_fields[DC_AB_METRIC_COUNT] = {
    METRIC_FIELD(p50_latency_s),      METRIC_FIELD(p90_latency_s),
    METRIC_FIELD(p99_latency_s),      METRIC_FIELD(slow_fraction),
    METRIC_FIELD(throttled_fraction), METRIC_FIELD(bcl_interrupt_count),
    METRIC_FIELD(min_voltage_v),      METRIC_FIELD(max_temperature_c),
};

typedef struct {
    size_t block_indices[VARIANT_COUNT];
    double charge_percent;
    size_t group_index;
} block_pair;

typedef struct {
    dc_pool *scratch_pool, *result_pool;
    const dc_ab_record *record;
    decrest_ab_test_result *result;
    decrest_ab_block *blocks;
    DC_LIST(block_pair) pairs;
    double baselines_s[VARIANT_COUNT];
    dc_ab_randomization *randomization;
} ab_analysis;

/* Welford's running mean and variance. */
typedef struct {
    size_t count;
    double mean, square_sum;
} running_mean;

static void add_known_value(running_mean *statistic, double value)
{
    if (isnan(value))
        return;
    double deviation = value - statistic->mean;
    statistic->mean += deviation / (double)++statistic->count;
    statistic->square_sum += deviation * (value - statistic->mean);
}

static double get_mean(const running_mean *statistic)
{
    return statistic->count ? statistic->mean : NAN;
}

/* The half-width of the mean's 95% confidence interval. */
static double compute_margin(const running_mean *statistic)
{
    if (statistic->count < 2)
        return NAN;
    double count = (double)statistic->count;
    return dc_compute_t_quantile(statistic->count - 1) *
           sqrt(statistic->square_sum / (count - 1) / count);
}

/* Sorts `values`. Returns NAN if there are none. */
static double compute_lower_quantile(double *values, size_t count, double fraction)
{
    dc_sort_doubles(values, count);
    return count ? values[dc_get_quantile_index(count, fraction, DC_QUANTILE_LOWER)] : NAN;
}

static const decrest_ab_metrics *get_metrics(const ab_analysis *analysis, const block_pair *pair,
                                             size_t variant)
{
    return &analysis->blocks[pair->block_indices[variant]].metrics;
}

static double get_percentile_s(const double *sorted_ns, size_t count, double fraction)
{
    return 1e-9 * sorted_ns[dc_get_quantile_index(count, fraction, DC_QUANTILE_INVERTED_CDF)];
}

static decrest_status summarize_blocks(ab_analysis *analysis, decrest_error *err)
{
    const dc_ab_record *record = analysis->record;
    DC_LIST(double) sorted_ns = {0};
    DC_CHECK_ALLOC(analysis->blocks =
                       DC_NEW(analysis->result_pool, decrest_ab_block, record->blocks.count));
    for (size_t i = 0; i < record->blocks.count; i++) {
        decrest_ab_block *block = &analysis->blocks[i];
        *block = record->blocks.items[i].summary;
        size_t count = block->run_count;
        DC_CHECK_ALLOC(DC_RESERVE(analysis->scratch_pool, sorted_ns, count) && sorted_ns.items);
        memcpy(sorted_ns.items, record->blocks.items[i].latencies_ns, count * sizeof(double));
        dc_sort_doubles(sorted_ns.items, count);
        block->metrics.p50_latency_s = get_percentile_s(sorted_ns.items, count, 0.5);
        block->metrics.p90_latency_s = get_percentile_s(sorted_ns.items, count, 0.9);
        block->metrics.p99_latency_s = get_percentile_s(sorted_ns.items, count, 0.99);
    }
    analysis->result->blocks = analysis->blocks;
    analysis->result->block_count = record->blocks.count;
    return DECREST_OK;
}

/* The bands are (0, 5], (5, 10] and so on, in percent. */
static decrest_status find_pairs(ab_analysis *analysis, decrest_error *err)
{
    for (size_t i = 1; i < analysis->record->blocks.count; i++) {
        if (!dc_ab_record_is_pair_end(analysis->record, i))
            continue;
        const decrest_ab_block *first = &analysis->blocks[i - 1];
        block_pair pair = {.charge_percent = first->charge_percent, /* the pair's midpoint */
                           .group_index = DC_AB_OVERALL_GROUP};
        pair.block_indices[first->is_split] = i - 1;
        pair.block_indices[!first->is_split] = i;
        if (!isnan(pair.charge_percent))
            pair.group_index = (size_t)ceil(pair.charge_percent / BAND_WIDTH_PERCENT);
        DC_CHECK_ALLOC(DC_PUSH(analysis->scratch_pool, analysis->pairs, pair));
    }
    return DECREST_OK;
}

/* Starts from each variant's fastest blocks. The slower variant's baseline then follows from the
 * pairs, since an error in the baselines' ratio would bias every difference in slow runs. */
static decrest_status find_baselines(ab_analysis *analysis, decrest_error *err)
{
    size_t pair_count = analysis->pairs.count;
    double *baselines_s = analysis->baselines_s, *values;
    DC_CHECK_ALLOC(values = DC_NEW(analysis->scratch_pool, double, pair_count));
    for (size_t variant = 0; variant < VARIANT_COUNT; variant++) {
        for (size_t i = 0; i < pair_count; i++)
            values[i] = get_metrics(analysis, &analysis->pairs.items[i], variant)->p50_latency_s;
        baselines_s[variant] = compute_lower_quantile(values, pair_count, BASELINE_QUANTILE);
    }
    /* An original that exceeds the split model by SLOW_MARGIN was throttled in every block. */
    baselines_s[ORIGINAL] = fmin(baselines_s[ORIGINAL], baselines_s[SPLIT]);

    running_mean latency_s = {0}, added_s = {0};
    for (size_t i = 0; i < pair_count; i++) {
        const block_pair *pair = &analysis->pairs.items[i];
        double original_s = get_metrics(analysis, pair, ORIGINAL)->p50_latency_s;
        double split_s = get_metrics(analysis, pair, SPLIT)->p50_latency_s;
        if (fmax(original_s / baselines_s[ORIGINAL], split_s / baselines_s[SPLIT]) >
            1 + SLOW_MARGIN)
            continue;
        values[latency_s.count] = split_s / original_s;
        add_known_value(&latency_s, original_s);
        add_known_value(&added_s, split_s - original_s);
    }
    if (latency_s.count) {
        double split_factor = compute_lower_quantile(values, latency_s.count, 0.5);
        baselines_s[ORIGINAL] /= fmin(split_factor, 1);
        baselines_s[SPLIT] = baselines_s[ORIGINAL] * split_factor;
    }
    analysis->result->original_latency_s = get_mean(&latency_s);
    analysis->result->added_latency_s = get_mean(&added_s);
    analysis->result->added_latency_margin_s = compute_margin(&added_s);
    return DECREST_OK;
}

/* Returns NAN if `threshold_s` is NAN. */
static double compute_fraction_above(const dc_ab_raw_block *block, double threshold_s)
{
    size_t count = 0;
    for (size_t i = 0; i < block->summary.run_count; i++)
        count += 1e-9 * block->latencies_ns[i] > threshold_s;
    return isnan(threshold_s) ? NAN : (double)count / (double)block->summary.run_count;
}

static void count_slow_runs(const ab_analysis *analysis)
{
    for (size_t i = 0; i < analysis->record->blocks.count; i++) {
        double baseline_s = analysis->baselines_s[analysis->blocks[i].is_split];
        analysis->blocks[i].metrics.slow_fraction = compute_fraction_above(
            &analysis->record->blocks.items[i], (1 + SLOW_MARGIN) * baseline_s);
    }
}

static dc_ab_pair_differences compute_differences(const ab_analysis *analysis,
                                                  const block_pair *pair)
{
    const decrest_ab_metrics *original = get_metrics(analysis, pair, ORIGINAL);
    const decrest_ab_metrics *split = get_metrics(analysis, pair, SPLIT);
    double equal_margin_fraction = compute_fraction_above(
        &analysis->record->blocks.items[pair->block_indices[SPLIT]],
        analysis->baselines_s[SPLIT] + SLOW_MARGIN * analysis->baselines_s[ORIGINAL]);
    dc_ab_pair_differences result = {
        .group_index = pair->group_index,
        .differences = {
            [SLOW_BY_OWN_MARGIN] = split->slow_fraction - original->slow_fraction,
            [SLOW_BY_EQUAL_MARGIN] = equal_margin_fraction - original->slow_fraction,
            [THROTTLED_READINGS] = split->throttled_fraction - original->throttled_fraction,
            [BCL_INTERRUPTS] = split->bcl_interrupt_count - original->bcl_interrupt_count,
        }};
    for (size_t k = 0; k < DC_AB_SERIES_COUNT; k++)
        if (isnan(result.differences[k]))
            result.differences[k] = 0;
    return result;
}

static decrest_status run_randomization(ab_analysis *analysis, decrest_error *err)
{
    dc_pool *pool = analysis->scratch_pool;
    dc_ab_pair_differences *differences;
    DC_CHECK_ALLOC(differences = DC_NEW(pool, dc_ab_pair_differences, analysis->pairs.count));
    DC_CHECK_ALLOC(analysis->randomization = DC_NEW(pool, dc_ab_randomization, 1));
    for (size_t i = 0; i < analysis->pairs.count; i++)
        differences[i] = compute_differences(analysis, &analysis->pairs.items[i]);
    dc_ab_randomization_run(differences, analysis->pairs.count, analysis->randomization);
    return DECREST_OK;
}

static bool is_in_group(const block_pair *pair, size_t group_index)
{
    return group_index == DC_AB_OVERALL_GROUP || pair->group_index == group_index;
}

static void set_metric(decrest_ab_metrics *metrics, size_t index, double value)
{
    memcpy((char *)metrics + dc_ab_metric_fields[index].offset, &value, sizeof value);
}

static void compare_metric(const ab_analysis *analysis, size_t group_index, size_t metric_index,
                           decrest_ab_band *band)
{
    running_mean original = {0}, split = {0}, difference = {0};
    for (size_t i = 0; i < analysis->pairs.count; i++) {
        const block_pair *pair = &analysis->pairs.items[i];
        if (!is_in_group(pair, group_index))
            continue;
        double original_value =
            dc_ab_metrics_get(get_metrics(analysis, pair, ORIGINAL), metric_index);
        double split_value = dc_ab_metrics_get(get_metrics(analysis, pair, SPLIT), metric_index);
        add_known_value(&original, original_value);
        add_known_value(&split, split_value);
        add_known_value(&difference, split_value - original_value);
    }
    set_metric(&band->original, metric_index, get_mean(&original));
    set_metric(&band->split, metric_index, get_mean(&split));
    set_metric(&band->difference, metric_index, get_mean(&difference));
    set_metric(&band->margin, metric_index, compute_margin(&difference));
}

/* Returns the score of the metric with the strongest evidence. */
static double select_score(const double scores[DC_AB_SERIES_COUNT], const decrest_ab_band *band)
{
    double own_score = scores[SLOW_BY_OWN_MARGIN], equal_score = scores[SLOW_BY_EQUAL_MARGIN];
    double score = 0;
    if (own_score * equal_score > 0 && fabs(band->difference.slow_fraction) >= MIN_SLOW_DIFFERENCE)
        score = fabs(own_score) < fabs(equal_score) ? own_score : equal_score;
    for (size_t k = THROTTLED_READINGS; k < DC_AB_SERIES_COUNT; k++)
        score = fabs(scores[k]) > fabs(score) ? scores[k] : score;
    return score;
}

static bool shows_throttling(const decrest_ab_metrics *metrics)
{
    return metrics->slow_fraction >= MIN_SLOW_FRACTION || metrics->throttled_fraction > 0 ||
           metrics->bcl_interrupt_count > 0;
}

static decrest_ab_outcome select_outcome(const decrest_ab_band *band, double score)
{
    if (band->p_value <= SIGNIFICANCE_LEVEL)
        return score < 0 ? DECREST_AB_SPLIT_BETTER : DECREST_AB_SPLIT_WORSE;
    if (band->pair_count < DC_AB_MIN_PAIR_COUNT)
        return DECREST_AB_TOO_FEW_PAIRS;
    return shows_throttling(&band->original) || shows_throttling(&band->split)
               ? DECREST_AB_NO_DIFFERENCE
               : DECREST_AB_NO_THROTTLING;
}

static decrest_ab_band compare_group(const ab_analysis *analysis, size_t group_index)
{
    decrest_ab_band band = {.min_charge_percent = NAN, .max_charge_percent = NAN};
    for (size_t i = 0; i < analysis->pairs.count; i++) {
        const block_pair *pair = &analysis->pairs.items[i];
        if (!is_in_group(pair, group_index))
            continue;
        band.pair_count++;
        band.min_charge_percent = fmin(band.min_charge_percent, pair->charge_percent);
        band.max_charge_percent = fmax(band.max_charge_percent, pair->charge_percent);
    }
    for (size_t k = 0; k < DC_AB_METRIC_COUNT; k++)
        compare_metric(analysis, group_index, k, &band);
    double score = select_score(analysis->randomization->scores[group_index], &band);
    band.p_value = dc_ab_randomization_get_p_value(analysis->randomization, score);
    band.outcome = select_outcome(&band, score);
    return band;
}

static decrest_status compare_groups(const ab_analysis *analysis, decrest_error *err)
{
    decrest_ab_test_result *result = analysis->result;
    DC_LIST(decrest_ab_band) bands = {0};
    for (size_t group_index = DC_AB_OVERALL_GROUP; group_index-- > 0;) {
        decrest_ab_band band = compare_group(analysis, group_index);
        if (band.pair_count)
            DC_CHECK_ALLOC(DC_PUSH(analysis->result_pool, bands, band));
    }
    result->overall = compare_group(analysis, DC_AB_OVERALL_GROUP);
    result->bands = bands.items;
    result->band_count = bands.count;
    return DECREST_OK;
}

/* Sets result->outcome, and returns the band that it rests on. Of equally significant bands, that
 * is the one with the lowest charge. */
static const decrest_ab_band *select_deciding_band(decrest_ab_test_result *result)
{
    const decrest_ab_band *strongest = &result->overall, *throttled = NULL;
    for (size_t i = 0; i < result->band_count; i++) {
        const decrest_ab_band *band = &result->bands[i];
        if (band->p_value <= fmin(strongest->p_value, SIGNIFICANCE_LEVEL))
            strongest = band;
        if (shows_throttling(&band->original) || shows_throttling(&band->split))
            throttled = band;
    }
    result->outcome = strongest->outcome;
    if (result->outcome != DECREST_AB_NO_THROTTLING || !throttled)
        return strongest;
    result->outcome = DECREST_AB_NO_DIFFERENCE;
    return throttled;
}

static decrest_status copy_settings(dc_pool *pool, const dc_ab_settings *settings,
                                    decrest_ab_test_result *result, decrest_error *err)
{
    DC_CHECK_ALLOC(result->model_name = dc_format(pool, "%s", settings->model));
    DC_CHECK_ALLOC(result->unit = dc_format(pool, "%s", settings->unit));
    DC_CHECK_ALLOC(result->npu_mode = dc_format(pool, "%s", settings->npu_mode));
    result->barrier_count = (size_t)settings->barrier_count;
    result->rate_hz = settings->rate_hz;
    result->block_s = settings->block_s;
    result->output_error = settings->output_error;
    return DECREST_OK;
}

decrest_status dc_ab_record_analyse(dc_pool *scratch_pool, dc_pool *result_pool,
                                    const dc_ab_record *record, decrest_ab_test_result *result,
                                    decrest_error *err)
{
    ab_analysis analysis = {.scratch_pool = scratch_pool,
                            .result_pool = result_pool,
                            .record = record,
                            .result = result};
    DC_TRY(copy_settings(result_pool, &record->settings, result, err));
    DC_TRY(summarize_blocks(&analysis, err));
    DC_TRY(find_pairs(&analysis, err));
    DC_TRY(find_baselines(&analysis, err));
    count_slow_runs(&analysis);
    DC_TRY(run_randomization(&analysis, err));
    DC_TRY(compare_groups(&analysis, err));
    return dc_ab_write_verdict(result_pool, record, select_deciding_band(result), result, err);
}
