#include "governor/power_model.h"

#include "governor/unit_specs.h"

enum { BASE_POWER_INDEX = DECREST_UNIT_KINDS };

/* A smaller external load is ignored: load sensors are coarse, and every unit needs some CPU. */
static const double MIN_EXTERNAL_LOAD = 0.15;

/* Bounds the amplification of a load sensor's error on a nearly saturated unit. */
static const double MIN_IDLE_FRACTION = 0.3;

/* Standard deviations: of a reading of the battery's power, of the base power's change per second,
 * and of a unit's power per unit change of its utilization. */
static const double READING_NOISE_W = 0.03, READING_NOISE_FRACTION = 0.03;
static const double BASE_PROCESS_NOISE_W = 0.02, ACTIVE_PROCESS_NOISE_FRACTION = 0.05;

static const double CONVERGED_SIGMA_FRACTION = 0.15;
static const double MIN_UTILIZATION = 0.01, MAX_STEADY_UTILIZATION_CHANGE = 0.1;

/* Estimates and unmetered power below this fraction of the reference are negligible. */
static const double NEGLIGIBLE_POWER_FRACTION = 0.05;

void dc_power_model_init(dc_power_model *model)
{
    *model = (dc_power_model){0};
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        double prior_w = dc_assumed_power_w[kind];
        model->meters[kind] = (dc_power_meter){.counter_j = NAN, .mean_w = NAN};
        model->active_w[kind] = prior_w;
        dc_kalman_add_coefficient(&model->battery_draw, prior_w, prior_w / 2);
    }
    dc_kalman_add_coefficient(&model->battery_draw, 1, 10);
}

static void update_external_load(dc_power_model *model, const dc_usage *usage,
                                 const decrest_conditions *conditions)
{
    double elapsed_s = usage->history[0].elapsed_s;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        double total_load = conditions->units[kind].load;
        double load = fmin(total_load, 1) - dc_usage_get_max_utilization(usage, kind);
        if (isnan(total_load) || load < MIN_EXTERNAL_LOAD)
            load = 0;
        /* The other load is independent, so part of it coincides with inference. */
        load = fmin(load / fmax(1 - usage->history[0].utilization[kind], MIN_IDLE_FRACTION), 1);
        model->external_load[kind] =
            dc_update_average(elapsed_s > 0 ? model->external_load[kind] : NAN, load, elapsed_s,
                              dc_usage_time_constant_s);
    }
}

/* A delayed reading can be matched to the utilization only if that was constant meanwhile. */
static bool is_steady(const dc_usage *usage)
{
    for (size_t i = 1; i < DC_USAGE_HISTORY_LENGTH; i++)
        for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
            if (fabs(usage->history[i].power_utilization[kind] -
                     usage->history[0].power_utilization[kind]) > MAX_STEADY_UTILIZATION_CHANGE)
                return false;
    return true;
}

static void update_from_battery(dc_power_model *model, const dc_usage *usage, double draw_w)
{
    dc_kalman *filter = &model->battery_draw;
    double regressors[DC_MAX_COEFFICIENTS] = {[BASE_POWER_INDEX] = 1};
    dc_kalman_add_process_noise(filter, BASE_POWER_INDEX, BASE_PROCESS_NOISE_W,
                                usage->history[0].elapsed_s);
    if (!is_steady(usage))
        return;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        regressors[kind] = usage->history[1].power_utilization[kind] / usage->latency_factor;
        /* A change of utilization suggests other segments, whose power differs slightly. */
        double change = regressors[kind] - model->previous_regressors[kind];
        dc_kalman_add_process_noise(
            filter, kind, ACTIVE_PROCESS_NOISE_FRACTION * filter->coefficients[kind] * change, 1);
        model->previous_regressors[kind] = regressors[kind];
    }
    dc_kalman_update(filter, regressors, draw_w, READING_NOISE_W + READING_NOISE_FRACTION * draw_w);
    model->base_power_w = fmax(filter->coefficients[BASE_POWER_INDEX], 0);
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        double active_w = filter->coefficients[kind];
        model->is_converged[kind] =
            sqrt(filter->covariance[kind][kind]) < CONVERGED_SIGMA_FRACTION * active_w;
        model->active_w[kind] =
            fmax(active_w, NEGLIGIBLE_POWER_FRACTION * dc_assumed_power_w[kind]);
    }
}

/* Prefers the energy counter, which covers exactly `elapsed_s`; a power reading is delayed. */
static double read_meter_w(dc_power_meter *meter, const decrest_unit_conditions *unit,
                           double elapsed_s)
{
    double energy_j = unit->energy_j - meter->counter_j;
    meter->counter_j = unit->energy_j;
    return energy_j > 0 && elapsed_s > 0 ? energy_j / elapsed_s : unit->power_w;
}

static void update_from_meter(dc_power_model *model, size_t kind, const dc_usage *usage,
                              double power_w)
{
    dc_power_meter *meter = &model->meters[kind];
    double utilization = usage->mean.power_utilization[kind] + model->external_load[kind];
    bool is_unused = dc_usage_get_max_utilization(usage, kind) == 0;
    meter->mean_w = dc_update_average(meter->mean_w, power_w, usage->history[0].elapsed_s,
                                      dc_usage_time_constant_s);
    if (is_unused && model->external_load[kind] < MIN_UTILIZATION) {
        meter->idle_w = power_w;
        meter->is_idle_measured = true;
    } else if (!meter->is_idle_measured && meter->idle_w == 0) {
        meter->idle_w = power_w / 3;
    }
    if (is_unused || usage->mean.power_utilization[kind] < MIN_UTILIZATION)
        return;
    /* Idle power that was read just after other work is too high, and would hide the active power.
     */
    double idle_w = fmin(meter->idle_w, meter->mean_w * (1 - fmin(utilization, 1) / 4));
    if (is_steady(usage))
        meter->idle_w = idle_w;
    model->active_w[kind] = (meter->mean_w - idle_w) / utilization;
    model->is_converged[kind] = meter->is_idle_measured;
}

void dc_power_model_observe(dc_power_model *model, const dc_usage *usage,
                            const decrest_conditions *conditions)
{
    update_external_load(model, usage, conditions);
    const dc_power_model previous = *model;
    if (conditions->on_mains != DECREST_YES && conditions->battery.draw_w >= 0)
        update_from_battery(model, usage, conditions->battery.draw_w);
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        double power_w = read_meter_w(&model->meters[kind], &conditions->units[kind],
                                      usage->history[0].elapsed_s);
        if (!(power_w > 0))
            continue;
        /* A unit's own sensor overrides the estimate from the battery. */
        model->active_w[kind] = previous.active_w[kind];
        model->is_converged[kind] = previous.is_converged[kind];
        update_from_meter(model, kind, usage, power_w);
    }
}

double dc_power_model_compute_energy_j(const dc_power_model *model, const dc_usage *usage)
{
    double measured_w = 0, assumed_w = 0;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        double power_w = model->active_w[kind] * usage->mean.power_utilization[kind];
        if (model->is_converged[kind])
            measured_w += power_w;
        else
            assumed_w += power_w;
    }
    /* Occasional profiling runs on a unit without a sensor do not invalidate the result. */
    bool is_measured = assumed_w < NEGLIGIBLE_POWER_FRACTION * measured_w;
    return usage->mean.rate_hz > 0 && is_measured ? measured_w / usage->mean.rate_hz : NAN;
}
