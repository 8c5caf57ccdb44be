#include "power/metrics.h"

#include "power/droop.h"
#include "power/profile.h"

#include <math.h>
#include <string.h>

/* Returns a new array, or NULL if the allocation fails. */
static float *subtract_idle(dc_pool *pool, const float *values, size_t count, double idle)
{
    float *copy = DC_NEW(pool, float, count);
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = (float)(values[i] - idle);
    return copy;
}

/* The margin combines the variation among `samples`, one per inference, with an error that they
 * share, and with the distance of `value` from their own trimmed mean. */
static decrest_statistic create_statistic(double value, const float *samples, size_t count,
                                          double shared_error)
{
    double distance = value - dc_compute_trimmed_mean(samples, count);
    return (decrest_statistic){
        value, hypot(dc_compute_confidence_margin(samples, count), hypot(shared_error, distance))};
}

/* Noise raises the maximum of a plateau: the expected maximum of n independent values lies up to
 * sqrt(2 ln n) standard errors above their mean. `margin` is about two standard errors. */
static double compute_peak_bias(const decrest_profile *profile, double margin)
{
    double plateau_s = 0;
    for (size_t i = 0; i < profile->count; i++)
        plateau_s += profile->values[i] > profile->peak - 2 * margin ? profile->step_s : 0;
    return margin / 2 * sqrt(2 * log(fmax(1, plateau_s / profile->window_s)));
}

/* Each value comes from the profile. Power and energy are computed for 1 V. */
static void compute_statistics(const dc_folded_inference *folded_inference,
                               const dc_ensemble_mean *mean, decrest_inference *inference)
{
    const dc_ensemble *ensemble = &folded_inference->ensemble;
    enum { LATENCY, PEAK, MEAN, PAPR, CHARGE, MAXIMUM, METRIC_COUNT };
    float metrics[METRIC_COUNT][DC_MAX_TRIMMED_COUNT], idle = (float)inference->idle;
    const decrest_profile *profile = &inference->profile;
    size_t count = ensemble->count, peak_index = (size_t)(profile->peak_at_s / profile->step_s);
    for (size_t i = 0; i < count; i++) {
        const float *values = mean->member_values + i * mean->count;
        float maximum = values[0];
        for (size_t j = 1; j < mean->count; j++)
            maximum = values[j] > maximum ? values[j] : maximum;
        metrics[LATENCY][i] =
            (float)(profile->latency_s * dc_get_duration(ensemble->members[i].interval) /
                    ensemble->duration_s);
        metrics[PEAK][i] = values[peak_index] - idle;
        metrics[MEAN][i] = (float)dc_compute_moments(values, mean->count).mean - idle;
        metrics[PAPR][i] = metrics[PEAK][i] / metrics[MEAN][i];
        metrics[CHARGE][i] = metrics[MEAN][i] * metrics[LATENCY][i];
        metrics[MAXIMUM][i] = maximum - idle;
    }

    double idle_error =
        inference->idle_source == DECREST_IDLE_MEASURED ? folded_inference->idle.margin : 0;
    double edge_error = folded_inference->edge_margin_s / profile->latency_s;
    double mean_error = hypot(idle_error / profile->mean, edge_error); /* relative */
    inference->peak = create_statistic(profile->peak, metrics[PEAK], count, idle_error);
    double peak_bias =
        compute_peak_bias(profile, dc_compute_confidence_margin(metrics[PEAK], count));
    inference->peak.margin += peak_bias;
    inference->latency_s = create_statistic(profile->latency_s, metrics[LATENCY], count,
                                            folded_inference->edge_margin_s);
    inference->mean =
        create_statistic(profile->mean, metrics[MEAN], count, mean_error * profile->mean);
    inference->papr =
        create_statistic(profile->papr, metrics[PAPR], count, mean_error * profile->papr);
    inference->papr.margin += peak_bias / profile->mean;
    inference->power_w = inference->mean;
    double charge = profile->mean * profile->latency_s;
    inference->energy_j = create_statistic(charge, metrics[CHARGE], count, mean_error * charge);
    inference->own_peak = dc_select_low_median(metrics[MAXIMUM], count);
    inference->highest = dc_select_quantile(metrics[MAXIMUM], count, 1);
}

/* The moving mean spreads a layer's current over its neighbors, and the alignment is exact only to
 * about a sample. A layer's peak is therefore taken without its ends, or else at its center. */
static void isolate_layer_peaks(const decrest_profile *profile, decrest_layer *layers)
{
    for (decrest_layer *layer = layers; layer < layers + profile->layer_count; layer++) {
        double guard_s = fmin(profile->window_s + profile->step_s + profile->latency_s / 500,
                              (layer->end_s - layer->start_s) / 2);
        layer->peak =
            dc_profile_compute_peak(profile, layer->start_s + guard_s, layer->end_s - guard_s);
    }
}

/* Lists the intervals in which the profile is at least gamma times its mean. Two intervals are
 * merged if their gap is shorter than the window. */
static decrest_status find_burst_intervals(dc_pool *result_pool, decrest_inference *inference,
                                           decrest_error *err)
{
    const decrest_profile *profile = &inference->profile;
    DC_LIST(decrest_hot_interval) intervals = {0};
    for (size_t i = 0; profile->mean > 0 && i < profile->count; i++) {
        double value = profile->values[i], time_s = (double)i * profile->step_s;
        if (value < inference->gamma * profile->mean)
            continue;
        if (!intervals.count ||
            time_s - intervals.items[intervals.count - 1].end_s > 0.99 * profile->window_s)
            DC_CHECK_ALLOC(DC_PUSH(result_pool, intervals,
                                   (decrest_hot_interval){.start_s = time_s, .peak = value}));
        decrest_hot_interval *last_interval = &intervals.items[intervals.count - 1];
        last_interval->end_s = time_s + profile->step_s;
        last_interval->peak = fmax(last_interval->peak, value);
    }
    inference->hot = intervals.items;
    inference->hot_count = intervals.count;
    return DECREST_OK;
}

static decrest_statistic scale_statistic(decrest_statistic statistic, double factor)
{
    return (decrest_statistic){statistic.value * factor, statistic.margin * factor};
}

/* Fits the supply, and scales power and energy from 1 V to the effective supply voltage. */
static decrest_status analyse_supply(dc_pool *scratch_pool, const dc_metrics_input *input,
                                     decrest_inference *inference, decrest_supply *supply,
                                     decrest_error *err)
{
    const decrest_profile *current = &inference->profile;
    double effective_v = input->supply_v;
    supply->source_v = input->supply_v;
    if (input->inference->ensemble.has_voltage) {
        dc_ensemble_mean voltage;
        DC_TRY(dc_ensemble_compute_mean(scratch_pool, &input->inference->ensemble,
                                        DC_CHANNEL_VOLTAGE, input->inference->bounds, &voltage,
                                        err));
        dc_supply_fit(current, voltage.values, supply);
        double total_power_w = 0;
        for (size_t i = 0; i < voltage.count; i++)
            total_power_w +=
                voltage.values[i] * (current->values[i] + inference->idle) / (double)voltage.count;
        effective_v = (total_power_w - supply->source_v * inference->idle) / current->mean;
    }
    inference->power_w = scale_statistic(inference->power_w, effective_v);
    inference->energy_j = scale_statistic(inference->energy_j, effective_v);
    dc_supply_compute_droop(current, input->device, supply);
    return DECREST_OK;
}

decrest_status dc_compute_inference_metrics(dc_pool *scratch_pool, dc_pool *result_pool,
                                            const dc_metrics_input *input,
                                            decrest_inference *inference, decrest_supply *supply,
                                            decrest_error *err)
{
    dc_ensemble_mean mean;
    double idle = inference->idle;
    const dc_ensemble *ensemble = &input->inference->ensemble;
    dc_interval bounds = input->inference->bounds;
    DC_TRY(dc_ensemble_compute_mean(scratch_pool, ensemble, DC_CHANNEL_SIGNAL, bounds, &mean, err));
    inference->folded = ensemble->count;
    inference->profile = (decrest_profile){
        .origin = DECREST_MEASURED,
        .unit = input->unit,
        .values = subtract_idle(result_pool, mean.values, mean.count, idle),
        .count = mean.count,
        .step_s = dc_get_duration(bounds) / (double)mean.count,
        .window_s = ensemble->window_s,
    };
    DC_CHECK_ALLOC(inference->profile.values);
    DC_CHECK_ALLOC(inference->low = subtract_idle(result_pool, mean.low, mean.count, idle));
    DC_CHECK_ALLOC(inference->high = subtract_idle(result_pool, mean.high, mean.count, idle));
    dc_profile_compute_metrics(&inference->profile, input->layers, input->layer_count);
    if (input->layer_count)
        isolate_layer_peaks(&inference->profile, input->layers);
    compute_statistics(input->inference, &mean, inference);
    if (strcmp(input->unit, "A") == 0)
        DC_TRY(analyse_supply(scratch_pool, input, inference, supply, err));
    return find_burst_intervals(result_pool, inference, err);
}
