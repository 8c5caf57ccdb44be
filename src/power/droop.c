#include "power/droop.h"

#include "power/statistics.h"

#include <math.h>
#include <string.h>

/* A fitted value is rejected if its confidence margin exceeds this fraction of it. */
static const double max_resistance_margin = 0.2, max_inductance_margin = 0.5;

static const double min_independent_count = 8;
static const double min_residual_v = 1e-5; /* a smaller residual is rounding error */

enum { CURRENT, DERIVATIVE, VOLTAGE, TERM_COUNT };

decrest_supply dc_supply_create_unknown(void)
{
    return (decrest_supply){.resistance_ohm = {NAN, NAN},
                            .inductance_h = {NAN, NAN},
                            .droop_v = NAN,
                            .droop_at_s = NAN,
                            .source_v = NAN,
                            .onset_v = NAN,
                            .margin_v = NAN,
                            .droop_ci95_v = NAN};
}

/* dI/dt by central difference, or by one-sided difference at either end. */
static double compute_derivative(const decrest_profile *current, size_t index)
{
    size_t previous_index = index - (index > 0), next_index = index + (index + 1 < current->count);
    double time_s = (double)(next_index - previous_index) * current->step_s;
    return time_s > 0 ? (current->values[next_index] - current->values[previous_index]) / time_s
                      : 0;
}

/* An unknown inductance counts as 0. */
static double compute_droop(const decrest_profile *current, const decrest_supply *supply,
                            size_t index)
{
    return supply->resistance_ohm.value * current->values[index] +
           fmax(supply->inductance_h.value, 0) * compute_derivative(current, index);
}

static size_t find_max_droop_index(const decrest_profile *current, const decrest_supply *supply)
{
    size_t max_index = 0;
    for (size_t i = 1; i < current->count; i++)
        if (compute_droop(current, supply, i) > compute_droop(current, supply, max_index))
            max_index = i;
    return max_index;
}

/* Combines the margins of R and L with the largest residual, which covers the noise that a maximum
 * selects, a rejected L and an unmodeled capacitance. */
static double compute_droop_margin(const decrest_profile *current, const float *voltages_v,
                                   const decrest_supply *supply, double inductance_margin_h)
{
    double max_residual_v = 0;
    for (size_t i = 0; i < current->count; i++)
        max_residual_v = fmax(max_residual_v, fabs(supply->source_v - voltages_v[i] -
                                                   compute_droop(current, supply, i)));
    size_t index = find_max_droop_index(current, supply);
    return hypot(hypot(supply->resistance_ohm.margin * current->values[index],
                       inductance_margin_h * compute_derivative(current, index)),
                 max_residual_v);
}

void dc_supply_fit(const decrest_profile *current, const float *voltages_v, decrest_supply *supply)
{
    double mean[TERM_COUNT] = {0}, sums[TERM_COUNT][TERM_COUNT] = {{0}};
    double count = (double)current->count;
    for (size_t i = 0; i < current->count; i++) {
        double terms[TERM_COUNT] = {[CURRENT] = current->values[i],
                                    [DERIVATIVE] = compute_derivative(current, i),
                                    [VOLTAGE] = voltages_v[i] - voltages_v[0]};
        for (size_t j = 0; j < TERM_COUNT; j++) {
            mean[j] += terms[j] / count;
            for (size_t k = 0; k < TERM_COUNT; k++)
                sums[j][k] += terms[j] * terms[k];
        }
    }
    for (size_t j = 0; j < TERM_COUNT; j++)
        for (size_t k = 0; k < TERM_COUNT; k++)
            sums[j][k] -= count * mean[j] * mean[k];
    supply->source_v = voltages_v[0] + mean[VOLTAGE];

    /* The centered sums of products of the current (i), its derivative (d) and the voltage (v). */
    double ii = sums[CURRENT][CURRENT], id = sums[CURRENT][DERIVATIVE], iv = sums[CURRENT][VOLTAGE];
    double dd = sums[DERIVATIVE][DERIVATIVE], dv = sums[DERIVATIVE][VOLTAGE];
    double vv = sums[VOLTAGE][VOLTAGE], determinant = ii * dd - id * id;
    double resistance_ohm = (dv * id - iv * dd) / determinant;
    double inductance_h = (iv * id - dv * ii) / determinant;

    /* The samples within one window of the moving mean are correlated, and count as one. */
    double independent_count = count * fmin(1, current->step_s / current->window_s);
    if (independent_count < min_independent_count)
        return;
    size_t degrees_of_freedom = (size_t)independent_count - TERM_COUNT;
    double residual_sum_of_squares =
        fmax(vv + resistance_ohm * iv + inductance_h * dv, count * min_residual_v * min_residual_v);
    double margin_scale = dc_compute_t_quantile(degrees_of_freedom) *
                          sqrt(residual_sum_of_squares / (double)degrees_of_freedom / determinant);
    decrest_statistic resistance = {resistance_ohm, margin_scale * sqrt(dd)};
    decrest_statistic inductance = {inductance_h, margin_scale * sqrt(ii)};
    if (!(resistance.margin < max_resistance_margin * resistance_ohm))
        return;
    supply->is_fitted = true;
    supply->resistance_ohm = resistance;
    supply->source_v += resistance_ohm * mean[CURRENT] + inductance_h * mean[DERIVATIVE];
    if (inductance.margin < max_inductance_margin * inductance_h)
        supply->inductance_h = inductance;
    supply->droop_ci95_v = compute_droop_margin(current, voltages_v, supply, inductance.margin);
}

void dc_supply_compute_droop(const decrest_profile *current, const dc_device *device,
                             decrest_supply *supply)
{
    if (!supply->is_fitted) {
        supply->resistance_ohm.value = device->resistance_ohm;
        supply->inductance_h.value = device->inductance_h;
    }
    if (!isnan(supply->resistance_ohm.value)) {
        size_t index = find_max_droop_index(current, supply);
        supply->droop_v = compute_droop(current, supply, index);
        supply->droop_at_s = ((double)index + 0.5) * current->step_s;
    }
    supply->onset_v = device->onset_v + device->onset_v_per_a * current->peak;
    supply->margin_v = supply->source_v - supply->onset_v;
}

/* The droop is proportional to the current, so it also has the peak's relative margin. */
static decrest_statistic get_droop(const decrest_trace_result *trace)
{
    decrest_statistic peak = trace->inference->peak;
    double droop_v = trace->supply.droop_v;
    return (decrest_statistic){
        droop_v, hypot(trace->supply.droop_ci95_v, droop_v * peak.margin / peak.value)};
}

/* The operands are independent. */
static decrest_statistic subtract_statistics(decrest_statistic a, decrest_statistic b)
{
    return (decrest_statistic){a.value - b.value, hypot(a.margin, b.margin)};
}

decrest_statistic dc_compute_margin_gain(const decrest_trace_result *baseline,
                                         const decrest_trace_result *trace, const dc_device *device)
{
    if (isnan(device->onset_v_per_a) || strcmp(baseline->capture.unit, "A") != 0)
        return subtract_statistics(get_droop(baseline), get_droop(trace));
    decrest_statistic reduction_a =
        subtract_statistics(baseline->inference->peak, trace->inference->peak);
    return (decrest_statistic){device->onset_v_per_a * reduction_a.value,
                               hypot(device->onset_v_per_a * reduction_a.margin,
                                     device->onset_v_per_a_ci95 * reduction_a.value)};
}
