#include "sweep/psu.h"

#include "base/clock.h"
#include "base/number.h"
#include "base/options.h"
#include "host/sleep.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

enum { SCPI_PORT = 5555, MAX_RESTORE_ATTEMPTS = 3 };
enum { CURRENT_LIMIT_EVENT_MASK = 1 }; /* in the register of format_event_query */

/* The overvoltage protection (OVP) may trip up to 0.5% + 0.5 V below its setting, so it is set this
 * far above max_mv, and only backs up the checks in this file. */
enum { OVP_MARGIN_MV = 600 };

static const double voltage_tolerance_v = 0.04; /* the setting error plus the measurement error */
static const double retry_delay_factor = 8; /* times options->pace_s, the delay after a setting */

typedef struct {
    char text[48];
} scpi_command;

static scpi_command format_command(const char *format, ...) DC_PRINTF(1);
static scpi_command format_command(const char *format, ...)
{
    scpi_command command;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command.text, sizeof command.text, format, arguments);
    va_end(arguments);
    return command;
}

#define CHANNEL (psu->settings->options->channel)
#define ADDRESS (psu->settings->options->address)

decrest_status dc_psu_init(dc_pool *pool, const dc_sweep_settings *settings, dc_psu *psu,
                           decrest_error *err)
{
    *psu = (dc_psu){.pool = pool, .settings = settings};
    if (ADDRESS)
        DC_TRY(dc_transport_new(pool, ADDRESS, SCPI_PORT, settings->options->timeout_s,
                                &psu->transport, err));
    if (settings->options->is_dry_run)
        psu->transport = NULL;
    return DECREST_OK;
}

/* Also disconnects, because queries and replies may be out of sync. */
static decrest_status fail_invalid_reply(dc_psu *psu, scpi_command query, dc_str reply,
                                         decrest_error *err)
{
    dc_transport_disconnect(psu->transport);
    return dc_fail(err, DECREST_IO,
                   "%s: the query \"%s\" got the invalid reply \"%.*s\"; close any other program "
                   "that uses the supply",
                   ADDRESS, query.text, DC_STR_ARG(reply));
}

/* The reply must be exactly `count` comma-separated numbers. */
static decrest_status query_numbers(dc_psu *psu, scpi_command query, double *numbers, size_t count,
                                    decrest_error *err)
{
    dc_str reply;
    DC_TRY(dc_transport_query(psu->transport, query.text, &reply, err));
    dc_str cursor = reply;
    for (size_t i = 0; i < count; i++)
        if (!dc_parse_double(dc_str_trim(dc_str_consume_token(&cursor, ',')), &numbers[i]))
            return fail_invalid_reply(psu, query, reply, err);
    return cursor.size ? fail_invalid_reply(psu, query, reply, err) : DECREST_OK;
}

/* The reply must be `true_reply`, or one of the space-separated `false_replies`. */
static decrest_status query_boolean(dc_psu *psu, scpi_command query, const char *true_reply,
                                    const char *false_replies, bool *value, decrest_error *err)
{
    dc_str reply;
    DC_TRY(dc_transport_query(psu->transport, query.text, &reply, err));
    *value = dc_str_equal_cstr(reply, true_reply);
    if (!*value && !dc_str_is_one_of(reply, false_replies))
        return fail_invalid_reply(psu, query, reply, err);
    return DECREST_OK;
}

static decrest_status send_setting(dc_psu *psu, scpi_command setting, decrest_error *err)
{
    if (!psu->transport) {
        const char *copy;
        DC_CHECK_ALLOC(copy = dc_format(psu->pool, "%s", setting.text));
        DC_CHECK_ALLOC(DC_PUSH(psu->pool, psu->dry_run_commands, copy));
        return DECREST_OK;
    }
    psu->is_modified = true;
    DC_TRY(dc_transport_send_line(psu->transport, setting.text, err));
    return dc_sleep_cancellable(psu->settings->options->pace_s, NULL, err);
}

static decrest_status set_boolean(dc_psu *psu, const char *header, bool value, decrest_error *err)
{
    scpi_command setting = format_command("%s CH%u,%s", header, CHANNEL, value ? "ON" : "OFF");
    scpi_command query = format_command("%s? CH%u", header, CHANNEL);
    bool readback = value;
    DC_TRY(send_setting(psu, setting, err));
    if (psu->transport)
        DC_TRY(query_boolean(psu, query, "ON", "OFF", &readback, err));
    if (readback != value)
        return dc_fail(err, DECREST_IO, "%s: \"%s\" reads back as %s; check the supply", ADDRESS,
                       setting.text, readback ? "ON" : "OFF");
    return DECREST_OK;
}

/* Sends `prefix` followed by milliunits / 1000, and verifies that with `query`. *readback receives
 * the reply, or the requested value if there is no reply. */
static decrest_status set_number(dc_psu *psu, scpi_command prefix, scpi_command query,
                                 int milliunits, double *readback, decrest_error *err)
{
    /* Integer formatting is independent of the locale. */
    scpi_command setting =
        format_command("%s%d.%03d", prefix.text, milliunits / 1000, milliunits % 1000);
    *readback = milliunits / 1e3;
    DC_TRY(send_setting(psu, setting, err));
    if (psu->transport)
        DC_TRY(query_numbers(psu, query, readback, 1, err));
    if (fabs(*readback * 1e3 - milliunits) < 0.5)
        return DECREST_OK;
    dc_transport_disconnect(psu->transport);
    return dc_fail(err, DECREST_IO,
                   "%s: \"%s\" reads back as %g; check the supply's range and resolution", ADDRESS,
                   setting.text, *readback);
}

static bool is_overvoltage(double voltage_v)
{
    return voltage_v > DECREST_CELL_MAX_V + voltage_tolerance_v;
}

/* Switches the output off, since a power loss harms the device less than an overvoltage. */
static decrest_status fail_overvoltage(dc_psu *psu, double voltage_v, decrest_error *err)
{
    bool is_off = set_boolean(psu, ":OUTP", false, err) == DECREST_OK;
    return dc_fail(err, DECREST_IO, "%s: channel %u reads %g V, too high for one cell; %s", ADDRESS,
                   CHANNEL, voltage_v,
                   is_off ? "the output is now off: check the supply" : "SWITCH IT OFF NOW");
}

/* The second digit of a model number is its channel count: DP811, DP821A, DP832. Returns 0 for any
 * other instrument. */
static uint32_t parse_channel_count(dc_str identity)
{
    if (!dc_str_has_prefix(identity, "RIGOL") || !dc_str_skip_past(&identity, ",DP8") ||
        !dc_str_matches_glob(identity, dc_str_from_cstr("[1-3][0-9]*")))
        return 0;
    return (uint32_t)(identity.data[0] - '0');
}

decrest_status dc_psu_identify(dc_psu *psu, decrest_error *err)
{
    dc_str identity;
    double set_v;
    DC_TRY(dc_transport_query(psu->transport, "*IDN?", &identity, err));
    psu->channel_count = parse_channel_count(identity);
    if (!psu->channel_count)
        return dc_fail(
            err, DECREST_REFUSED,
            "%s: the instrument identifies as \"%.*s\"; expected a Rigol DP800; check %s", ADDRESS,
            DC_STR_ARG(identity), DC_OPTION(address));
    if (CHANNEL > psu->channel_count)
        return dc_fail(
            err, DECREST_REFUSED,
            "%s: %s is %u, but the last channel of \"%.*s\" is %u; check the address and "
            "the wiring",
            ADDRESS, DC_OPTION(channel), CHANNEL, DC_STR_ARG(identity), psu->channel_count);
    DC_TRY(query_numbers(psu, format_command(":SOUR%u:VOLT?", CHANNEL), &set_v, 1, err));
    if (is_overvoltage(set_v))
        return dc_fail(err, DECREST_REFUSED,
                       "%s: channel %u is set to %g V, too high for one cell; check %s and the "
                       "wiring",
                       ADDRESS, CHANNEL, set_v, DC_OPTION(channel));
    return DECREST_OK;
}

static decrest_status check_output_enabled(dc_psu *psu, decrest_error *err)
{
    static const char *const protections[] = {"OVP", "OCP"};
    bool is_on, has_tripped;
    DC_TRY(query_boolean(psu, format_command(":OUTP? CH%u", CHANNEL), "ON", "OFF", &is_on, err));
    if (is_on)
        return DECREST_OK;
    for (size_t i = 0; i < DC_ARRAY_SIZE(protections); i++) {
        scpi_command query = format_command(":OUTP:%s:QUES? CH%u", protections[i], CHANNEL);
        DC_TRY(query_boolean(psu, query, "YES", "NO", &has_tripped, err));
        if (has_tripped)
            return dc_fail(err, DECREST_REFUSED,
                           "%s: channel %u has tripped its %s; find the cause, and clear it on the "
                           "supply",
                           ADDRESS, CHANNEL, protections[i]);
    }
    return dc_fail(err, DECREST_REFUSED,
                   "%s: channel %u is off; check %s, or switch the channel on and boot the device",
                   ADDRESS, CHANNEL, DC_OPTION(channel));
}

/* Queries the channel's questionable status event register. A single-channel model has no summary
 * register per channel, and reports a current limit in the same bit of its main one. */
static scpi_command format_event_query(const dc_psu *psu)
{
    return psu->channel_count == 1 ? format_command(":STAT:QUES?")
                                   : format_command(":STAT:QUES:INST:ISUM%u?", CHANNEL);
}

decrest_status dc_psu_read(dc_psu *psu, dc_psu_reading *reading, decrest_error *err)
{
    enum { VOLTAGE, CURRENT, POWER, MEASUREMENT_COUNT };
    double measurements[MEASUREMENT_COUNT], event_register;
    bool is_constant_voltage;
    DC_TRY(check_output_enabled(psu, err));
    DC_TRY(query_numbers(psu, format_command(":MEAS:ALL? CH%u", CHANNEL), measurements,
                         MEASUREMENT_COUNT, err));
    if (psu->is_modified && is_overvoltage(measurements[VOLTAGE]))
        return fail_overvoltage(psu, measurements[VOLTAGE], err);
    DC_TRY(query_boolean(psu, format_command(":OUTP:MODE? CH%u", CHANNEL), "CV", "CC UR",
                         &is_constant_voltage, err));

    /* Polling the mode would miss a short burst, but this register latches until it is read. */
    DC_TRY(query_numbers(psu, format_event_query(psu), &event_register, 1, err));
    *reading = (dc_psu_reading){
        .voltage_v = measurements[VOLTAGE],
        .current_a = measurements[CURRENT],
        .is_current_limited =
            !is_constant_voltage || (lround(event_register) & CURRENT_LIMIT_EVENT_MASK),
    };
    return DECREST_OK;
}

decrest_status dc_psu_set_voltage(dc_psu *psu, int voltage_mv, decrest_error *err)
{
    const dc_sweep_settings *settings = psu->settings;
    if (voltage_mv < settings->min_mv || voltage_mv > settings->max_mv)
        return dc_fail(err, DECREST_REFUSED, "%d mV is outside the sweep's range, %d to %d mV",
                       voltage_mv, settings->min_mv, settings->max_mv);
    double readback_v;
    psu->set_mv = voltage_mv;
    decrest_status status =
        set_number(psu, format_command(":SOUR%u:VOLT ", CHANNEL),
                   format_command(":SOUR%u:VOLT?", CHANNEL), voltage_mv, &readback_v, err);
    return is_overvoltage(readback_v) ? fail_overvoltage(psu, readback_v, err) : status;
}

decrest_status dc_psu_configure(dc_psu *psu, decrest_error *err)
{
    const dc_sweep_settings *settings = psu->settings;
    double readback;
    DC_TRY(dc_psu_set_voltage(psu, settings->max_mv, err));
    DC_TRY(set_number(psu, format_command(":SOUR%u:CURR ", CHANNEL),
                      format_command(":SOUR%u:CURR?", CHANNEL), settings->limit_ma, &readback,
                      err));
    DC_TRY(set_number(psu, format_command(":OUTP:OVP:VAL CH%u,", CHANNEL),
                      format_command(":OUTP:OVP:VAL? CH%u", CHANNEL),
                      settings->max_mv + OVP_MARGIN_MV, &readback, err));
    return set_boolean(psu, ":OUTP:OVP", true, err);
}

decrest_status dc_psu_wait_until_settled(dc_psu *psu, decrest_error *err)
{
    const decrest_sweep_options *options = psu->settings->options;
    double deadline_s = dc_now_s() + options->timeout_s;
    for (;;) {
        dc_psu_reading reading;
        DC_TRY(dc_psu_read(psu, &reading, err));
        double error_v = reading.voltage_v - psu->set_mv / 1e3;
        bool has_timed_out = dc_now_s() > deadline_s;
        if (fabs(error_v) <= voltage_tolerance_v ||
            (has_timed_out && reading.is_current_limited && error_v < 0))
            return DECREST_OK;
        if (has_timed_out)
            return dc_fail(err, DECREST_REFUSED,
                           "%s: channel %u is set to %.3f V but reads %.3f V; check that no cell "
                           "or charger is connected",
                           ADDRESS, CHANNEL, psu->set_mv / 1e3, reading.voltage_v);
        DC_TRY(dc_sleep_cancellable(0.05, &options->observer, err));
    }
}

decrest_status dc_psu_restore_voltage(dc_psu *psu, decrest_error *err)
{
    for (int attempt = 1;; attempt++) {
        decrest_status status = dc_psu_set_voltage(psu, psu->settings->max_mv, err);
        if (status == DECREST_OK || attempt == MAX_RESTORE_ATTEMPTS)
            return status;
        DC_TRY(
            dc_sleep_cancellable(retry_delay_factor * psu->settings->options->pace_s, NULL, err));
    }
}
