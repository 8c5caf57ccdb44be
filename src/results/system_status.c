/* JSON for decrest_system_status_read, and for the advice of the governor, which is the runtime's
 * power-management policy. "restraint" is the constraint that limits performance, "nothing_fits"
 * means that no placement of the model meets the limits, and barriers are nodes that idle the NPU
 * to lower its peak current. A value's "source" is the sensor that it was read from. */
#include "results/serialize.h"

typedef struct {
    const char *key;
    decrest_origin origin;
    const double *value; /* points into the readings, as decrest_readings_source requires */
} sensor_value;

/* Sets object[key], object.origin[key] and object.source[key] for each value. */
static void add_sensor_values(json_t **object, const decrest_readings *readings,
                              const sensor_value *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        dc_json_set_number(object, values[i].key, *values[i].value);
    for (size_t i = 0; i < count; i++) {
        dc_json_set_nested(object, "origin", values[i].key,
                           json_string(decrest_origin_name(values[i].origin)));
        dc_json_set_nested(object, "source", values[i].key,
                           dc_json_from_string(decrest_readings_source(readings, values[i].value)));
    }
}

#define SENSOR_VALUE(parent, field, source)                                                        \
    {.key = #field, .origin = (source), .value = &(parent)->field}

static json_t *serialize_battery(const decrest_readings *readings, const decrest_battery *battery)
{
    const sensor_value values[] = {
        SENSOR_VALUE(battery, percent, DECREST_MEASURED),
        SENSOR_VALUE(battery, draw_w, DECREST_MEASURED),
        SENSOR_VALUE(battery, voltage_v, DECREST_MEASURED),
        SENSOR_VALUE(battery, open_circuit_v, DECREST_ESTIMATED),
        SENSOR_VALUE(battery, resistance_ohm, DECREST_ESTIMATED),
        SENSOR_VALUE(battery, temperature_c, DECREST_MEASURED),
    };
    json_t *json = json_object();
    add_sensor_values(&json, readings, values, DC_ARRAY_SIZE(values));
    return json;
}

static json_t *serialize_unit_conditions(const decrest_readings *readings,
                                         const decrest_unit_conditions *unit)
{
    const sensor_value values[] = {
        SENSOR_VALUE(unit, temperature_c, DECREST_MEASURED),
        SENSOR_VALUE(unit, trip_c, DECREST_MEASURED),
        SENSOR_VALUE(unit, load, DECREST_MEASURED),
        SENSOR_VALUE(unit, power_w, DECREST_MEASURED),
        SENSOR_VALUE(unit, energy_j, DECREST_MEASURED),
    };
    json_t *json = json_object();
    add_sensor_values(&json, readings, values, DC_ARRAY_SIZE(values));
    return json;
}

static json_t *serialize_throttling(const decrest_readings *readings,
                                    const decrest_throttling *throttling)
{
    const sensor_value values[] = {
        SENSOR_VALUE(throttling, npu_cooling_state, DECREST_MEASURED),
        SENSOR_VALUE(throttling, bcl_interrupt_count, DECREST_MEASURED),
        SENSOR_VALUE(throttling, threshold_percent, DECREST_MEASURED),
    };
    json_t *json = json_object();
    add_sensor_values(&json, readings, values, DC_ARRAY_SIZE(values));
    return json;
}

/* Sets object[key] to true, false or null, and object.source[key]. */
static void add_tristate(json_t **object, const decrest_readings *readings, const char *key,
                         const decrest_answer *value)
{
    dc_json_set(object, key,
                *value == DECREST_UNSURE ? json_null() : json_boolean(*value == DECREST_YES));
    dc_json_set_nested(object, "source", key,
                       dc_json_from_string(decrest_readings_source(readings, value)));
}

void dc_json_add_advice(json_t **object, const decrest_advice *advice)
{
    dc_json_set_string(object, "mode", decrest_mode_names()[advice->mode]);
    dc_json_set_string(object, "reason", advice->reason);
    dc_json_set_string(object, "restraint", advice->restraint);
    const dc_metric metrics[] = {
        DC_ESTIMATED("current_limit_a", advice->current_limit_a),
        DC_METRIC("peak_a", advice->peak_origin, advice->peak_a),
        DC_ESTIMATED("interval_s", advice->interval_s),
        DC_MEASURED("energy_j", advice->energy_j),
    };
    dc_json_set_metrics(object, metrics, DC_ARRAY_SIZE(metrics));
    dc_json_set_string(object, "limit_source", decrest_limit_source_names()[advice->limit_source]);
    dc_json_set_bool(object, "keeps_barriers", advice->keeps_barriers);
    dc_json_set_string(object, "npu_mode", advice->npu_mode);
    dc_json_set_bool(object, "nothing_fits", advice->nothing_fits);
    dc_json_set_bool(object, "system_throttled", advice->is_system_throttled);
    dc_json_set_bool(object, "throttling_observed", advice->is_throttling_observed);
}

decrest_status decrest_system_status_to_json(const decrest_system_status *result, char **json,
                                             decrest_error *err)
{
    const decrest_readings *readings = result->readings;
    const decrest_conditions *conditions = result->conditions;
    const sensor_value headroom = SENSOR_VALUE(conditions, thermal_headroom, DECREST_MEASURED);
    json_t *root = json_object();
    add_sensor_values(&root, readings, &headroom, 1);
    add_tristate(&root, readings, "on_mains", &conditions->on_mains);
    add_tristate(&root, readings, "has_battery", &conditions->has_battery);
    add_tristate(&root, readings, "saves_power", &conditions->saves_power);
    dc_json_set(&root, "battery",
                conditions->has_battery == DECREST_YES
                    ? serialize_battery(readings, &conditions->battery)
                    : json_null());
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        dc_json_set_nested(&root, "units", decrest_unit_kind_names()[kind],
                           serialize_unit_conditions(readings, &conditions->units[kind]));
    dc_json_set(&root, "board", serialize_unit_conditions(readings, &conditions->board));
    dc_json_set(&root, "throttling", serialize_throttling(readings, &conditions->throttling));
    dc_json_add_advice(&root, &result->advice);
    return dc_json_export(root, json, err);
}
