#include "governor/thermal_model.h"

/* The first lags are of the unit's own power, which its die follows in seconds. The others are of
 * the total power, which the enclosure follows in minutes. */
enum { DIE_LAG_COUNT = 2, OFFSET_INDEX = DC_THERMAL_LAG_COUNT };

static const struct {
    double time_constant_s, unit_prior_c_per_w, board_prior_c_per_w;
} LAGS[DC_THERMAL_LAG_COUNT] = {
    {.time_constant_s = 4, .unit_prior_c_per_w = 1.5},
    {.time_constant_s = 15, .unit_prior_c_per_w = 1.5},
    {.time_constant_s = 60, .unit_prior_c_per_w = 0.5, .board_prior_c_per_w = 0.3},
    {.time_constant_s = 200, .unit_prior_c_per_w = 1, .board_prior_c_per_w = 1},
    {.time_constant_s = 700, .unit_prior_c_per_w = 2, .board_prior_c_per_w = 2},
};

/* The priors suit a phone. A unit with more power has proportionally better cooling, so its power
 * is scaled down to this. */
static const double MAX_SCALED_POWER_W = 10;

static const double UNIT_MARGIN_C = 2, BOARD_MARGIN_C = 0.4;
static const double SENSOR_NOISE_C = 0.5;

/* The system is assumed to throttle until the zone is RELEASE_MARGIN_C below its trip point. To get
 * there in finite time, the ceiling is lower still. */
static const double RELEASE_MARGIN_C = 2.2, RECOVERY_MARGIN_C = 3.5;

const double dc_pacing_horizon_s = 40;

/* The offset absorbs the ambient temperature, and power that no sensor reports. */
static const double UNIT_PROCESS_NOISE_C = 0.1, BOARD_PROCESS_NOISE_C = 0.02;

static const double MIN_CONVERGED_S = 60, MAX_CONVERGED_INNOVATION_C = 2;
static const double INNOVATION_TIME_CONSTANT_S = 20;

/* Android's thermal headroom goes from 0 to 1 over about this range of skin temperature. */
static const double SKIN_TRIP_C = 45, SKIN_RANGE_C = 30;

void dc_thermal_model_init(dc_thermal_model *model)
{
    for (size_t zone_index = 0; zone_index < DC_ZONE_COUNT; zone_index++) {
        dc_thermal_zone *zone = &model->zones[zone_index];
        *zone = (dc_thermal_zone){.temperature_c = NAN, .trip_c = NAN};
        for (size_t i = 0; i < DC_THERMAL_LAG_COUNT; i++) {
            double prior = dc_is_unit_zone(zone_index) ? LAGS[i].unit_prior_c_per_w
                                                       : LAGS[i].board_prior_c_per_w;
            dc_kalman_add_coefficient(&zone->response, prior, fmax(prior, 1e-3));
        }
        dc_kalman_add_coefficient(&zone->response, 40, 100);
    }
}

/* Whether the power of `kind` is an input of this lag of this zone. */
static bool is_lag_input(size_t kind, size_t zone_index, size_t lag_index)
{
    return lag_index >= DIE_LAG_COUNT || kind == zone_index;
}

/* The part of a lag's input that is not inference. */
static double get_external_input_w(const dc_thermal_model *model, size_t zone_index,
                                   size_t lag_index)
{
    if (lag_index >= DIE_LAG_COUNT)
        return model->base_power_w;
    return dc_is_unit_zone(zone_index) ? model->external_w[zone_index] : 0;
}

static decrest_unit_conditions get_zone_reading(const decrest_conditions *conditions,
                                                size_t zone_index)
{
    if (dc_is_unit_zone(zone_index))
        return conditions->units[zone_index];
    if (zone_index == DC_BOARD_ZONE)
        return conditions->board;
    return (decrest_unit_conditions){
        .temperature_c = SKIN_TRIP_C - SKIN_RANGE_C * (1 - conditions->thermal_headroom),
        .trip_c = SKIN_TRIP_C};
}

static void update_response(dc_thermal_zone *zone, double process_noise_c, double elapsed_s)
{
    double regressors[DC_MAX_COEFFICIENTS] = {[OFFSET_INDEX] = 1};
    for (size_t i = 0; i < DC_THERMAL_LAG_COUNT; i++)
        regressors[i] = zone->lagged_w[i];
    double error_c = fabs(zone->temperature_c - dc_kalman_predict(&zone->response, regressors));
    dc_kalman_add_process_noise(&zone->response, OFFSET_INDEX, process_noise_c, elapsed_s);
    dc_kalman_update(&zone->response, regressors, zone->temperature_c, SENSOR_NOISE_C);
    double mean_error_c =
        dc_update_average(zone->innovation_c, error_c, elapsed_s, INNOVATION_TIME_CONSTANT_S);
    zone->innovation_c = zone->observed_s > 0 ? fmax(mean_error_c, error_c / 3) : 0;
    zone->observed_s += elapsed_s;
}

void dc_thermal_model_observe(dc_thermal_model *model, const decrest_conditions *conditions,
                              const dc_usage *usage, const dc_power_model *power)
{
    double power_w[DECREST_UNIT_KINDS], external_w = 0, elapsed_s = usage->history[0].elapsed_s;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        double scaled_w = fmin(power->active_w[kind], MAX_SCALED_POWER_W);
        model->power_scales[kind] = scaled_w / power->active_w[kind];
        power_w[kind] = scaled_w * usage->history[0].power_utilization[kind];
        model->external_w[kind] = scaled_w * power->external_load[kind];
        external_w += model->external_w[kind];
    }
    model->base_power_w = fmax(external_w, fmin(power->base_power_w, MAX_SCALED_POWER_W));
    for (size_t zone_index = 0; zone_index < DC_ZONE_COUNT; zone_index++) {
        dc_thermal_zone *zone = &model->zones[zone_index];
        for (size_t i = 0; i < DC_THERMAL_LAG_COUNT; i++) {
            double input_w = get_external_input_w(model, zone_index, i);
            for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
                input_w += is_lag_input(kind, zone_index, i) ? power_w[kind] : 0;
            zone->lagged_w[i] = dc_update_average(elapsed_s > 0 ? zone->lagged_w[i] : NAN, input_w,
                                                  elapsed_s, LAGS[i].time_constant_s);
        }
        decrest_unit_conditions reading = get_zone_reading(conditions, zone_index);
        zone->temperature_c = reading.temperature_c;
        zone->trip_c = reading.trip_c;
        double margin_c = zone->trip_c - zone->temperature_c;
        zone->is_throttling = margin_c <= (zone->is_throttling ? RELEASE_MARGIN_C : 0);
        if (isfinite(zone->temperature_c))
            update_response(
                zone, dc_is_unit_zone(zone_index) ? UNIT_PROCESS_NOISE_C : BOARD_PROCESS_NOISE_C,
                elapsed_s);
    }
}

dc_thermal_forecast dc_thermal_model_compute_forecast(const dc_thermal_model *model,
                                                      size_t zone_index, double horizon_s)
{
    const dc_thermal_zone *zone = &model->zones[zone_index];
    const double *gains = zone->response.coefficients;
    dc_thermal_forecast forecast = {.idle_c =
                                        isnan(zone->temperature_c) ? NAN : gains[OFFSET_INDEX]};
    for (size_t i = 0; i < DC_THERMAL_LAG_COUNT; i++) {
        double decay = exp(-horizon_s / LAGS[i].time_constant_s);
        forecast.idle_c += gains[i] * (zone->lagged_w[i] * decay +
                                       get_external_input_w(model, zone_index, i) * (1 - decay));
        for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
            if (is_lag_input(kind, zone_index, i))
                forecast.c_per_w[kind] += gains[i] * (1 - decay) * model->power_scales[kind];
    }
    /* A single reading carries no information on the response. */
    double margin_c = zone->is_throttling           ? RECOVERY_MARGIN_C
                      : dc_is_unit_zone(zone_index) ? UNIT_MARGIN_C
                                                    : BOARD_MARGIN_C;
    forecast.ceiling_c = zone->observed_s > 0 ? zone->trip_c - margin_c : NAN;
    return forecast;
}

double dc_thermal_forecast_compute_headroom(const dc_thermal_forecast *forecast,
                                            const double *power_w)
{
    double rise_c = 0, margin_c = forecast->ceiling_c - forecast->idle_c;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        rise_c += forecast->c_per_w[kind] * power_w[kind];
    return isnan(margin_c) || !(rise_c > 0) ? INFINITY : fmax(margin_c, 0) / rise_c;
}

bool dc_thermal_zone_is_converged(const dc_thermal_zone *zone)
{
    return !isnan(zone->trip_c) && zone->observed_s >= MIN_CONVERGED_S &&
           zone->innovation_c < MAX_CONVERGED_INNOVATION_C;
}
