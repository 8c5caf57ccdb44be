/* Merges the values that the sensor back ends (sources) report in one poll into a decrest_readings,
 * which also records the file or call that each came from. A decrest_answer is an optional boolean.
 * A thermal domain is a compute unit (CPU, GPU or NPU) or the board. */
#include "sensors/source.h"

static size_t get_slot_index(const decrest_readings *readings, const void *field)
{
    return ((uintptr_t)field - (uintptr_t)&readings->conditions) / sizeof(decrest_answer);
}

const decrest_conditions *decrest_readings_conditions(const decrest_readings *readings)
{
    return &readings->conditions;
}

const char *decrest_readings_source(const decrest_readings *readings, const void *field)
{
    size_t slot_index = get_slot_index(readings, field);
    return slot_index < DC_READING_SLOT_COUNT ? readings->sources[slot_index] : NULL;
}

void dc_poll_begin(dc_sensor_poll *poll, double now_s)
{
    const dc_temperature_reading unknown_reading = {.temperature_c = NAN, .trip_c = NAN};
    *poll = (dc_sensor_poll){.now_s = now_s, .readings.conditions = decrest_conditions_unknown()};
    for (unsigned domain = 0; domain < DC_THERMAL_DOMAIN_COUNT; domain++)
        poll->nearest_to_trip[domain] = poll->hottest_without_trip[domain] = unknown_reading;
}

void dc_poll_report_value(dc_sensor_poll *poll, double *field, double value, const char *source)
{
    if (isnan(*field) && isfinite(value)) {
        *field = value;
        poll->readings.sources[get_slot_index(&poll->readings, field)] = source;
    }
}

void dc_poll_report_answer(dc_sensor_poll *poll, decrest_answer *field, decrest_answer value,
                           const char *source)
{
    if (*field == DECREST_UNSURE && value != DECREST_UNSURE) {
        *field = value;
        poll->readings.sources[get_slot_index(&poll->readings, field)] = source;
    }
}

/* Returns the temperature minus the trip point, or the temperature if there is no trip point. */
static double get_relative_temperature(dc_temperature_reading reading)
{
    return reading.temperature_c - (isnan(reading.trip_c) ? 0 : reading.trip_c);
}

void dc_poll_report_temperature(dc_sensor_poll *poll, unsigned domain, double temperature_c,
                                double trip_c, const char *source)
{
    dc_temperature_reading reading = {.temperature_c = dc_filter_temperature(temperature_c),
                                      .trip_c = dc_filter_trip_point(trip_c),
                                      .source = source};
    if (isnan(reading.temperature_c))
        return;
    dc_temperature_reading *max_reading = isnan(reading.trip_c)
                                              ? &poll->hottest_without_trip[domain]
                                              : &poll->nearest_to_trip[domain];
    if (!max_reading->source ||
        get_relative_temperature(reading) > get_relative_temperature(*max_reading))
        *max_reading = reading;
}

void dc_poll_end(dc_sensor_poll *poll)
{
    decrest_conditions *conditions = &poll->readings.conditions;
    for (unsigned domain = 0; domain < DC_THERMAL_DOMAIN_COUNT; domain++) {
        decrest_unit_conditions *unit =
            domain == DC_BOARD_DOMAIN ? &conditions->board : &conditions->units[domain];
        const dc_temperature_reading *nearest_reading = &poll->nearest_to_trip[domain];
        const dc_temperature_reading *hottest_reading = &poll->hottest_without_trip[domain];

        /* A unit's sensors are on one die, so one sensor's trip point applies to the others. The
         * board's sensors are too far apart for that. */
        bool is_hotter = domain != DC_BOARD_DOMAIN &&
                         hottest_reading->temperature_c > nearest_reading->temperature_c;
        const dc_temperature_reading *selected_reading =
            is_hotter || !nearest_reading->source ? hottest_reading : nearest_reading;
        dc_poll_report_value(poll, &unit->temperature_c, selected_reading->temperature_c,
                             selected_reading->source);
        dc_poll_report_value(poll, &unit->trip_c, nearest_reading->trip_c, nearest_reading->source);
    }
}
