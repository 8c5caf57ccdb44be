/* Online identification of each thermal zone's response to power, and temperature forecasts. There
 * is one zone per decrest_unit_kind, one for the board, and one for Android's thermal headroom,
 * scaled to a skin temperature. The zone with the least margin to its trip point governs. */
#ifndef DC_GOVERNOR_THERMAL_MODEL_H
#define DC_GOVERNOR_THERMAL_MODEL_H

#include "governor/power_model.h"

enum { DC_BOARD_ZONE = DECREST_UNIT_KINDS, DC_HEADROOM_ZONE, DC_ZONE_COUNT };
enum { DC_THERMAL_LAG_COUNT = 5 };

static inline bool dc_is_unit_zone(size_t zone_index)
{
    return zone_index < DECREST_UNIT_KINDS;
}

/* The temperature is an offset plus a weighted sum of first-order lags of power: fast lags of the
 * unit's own power, and slow lags of the total. */
typedef struct {
    dc_kalman response;
    double lagged_w[DC_THERMAL_LAG_COUNT];
    double temperature_c, trip_c; /* the latest readings */
    double observed_s;            /* the total time with readings */
    bool is_throttling;  /* it has reached the trip point, and has not cooled enough since */
    double innovation_c; /* the recent absolute prediction error */
} dc_thermal_zone;

typedef struct {
    dc_thermal_zone zones[DC_ZONE_COUNT];
    double power_scales[DECREST_UNIT_KINDS]; /* from watts to the units of lagged_w */
    double external_w[DECREST_UNIT_KINDS];   /* other processes' power on each unit */
    double base_power_w;                     /* of everything but inference */
} dc_thermal_model;

/* If kind k draws power_w[k] until the horizon, the zone's temperature then is idle_c plus the sum
 * of c_per_w[k] * power_w[k]. */
typedef struct {
    double idle_c; /* NAN without a sensor */
    double c_per_w[DECREST_UNIT_KINDS];
    double ceiling_c; /* the trip point minus a margin, or NAN */
} dc_thermal_forecast;

/* The horizon of the forecast from which pacing is computed. */
extern const double dc_pacing_horizon_s;

void dc_thermal_model_init(dc_thermal_model *model);

void dc_thermal_model_observe(dc_thermal_model *model, const decrest_conditions *conditions,
                              const dc_usage *usage, const dc_power_model *power);

dc_thermal_forecast dc_thermal_model_compute_forecast(const dc_thermal_model *model,
                                                      size_t zone_index, double horizon_s);

/* The maximum factor on `power_w` (one per kind) that keeps the zone below its ceiling, or INFINITY
 * if that is unknown. */
double dc_thermal_forecast_compute_headroom(const dc_thermal_forecast *forecast,
                                            const double *power_w);

/* Whether the trip point is known and recent predictions were accurate. */
bool dc_thermal_zone_is_converged(const dc_thermal_zone *zone);

#endif
