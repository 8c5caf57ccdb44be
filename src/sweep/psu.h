/* Controls one channel of a Rigol DP800 power supply unit (PSU), which replaces a device's battery
 * cell during a voltage sweep. All SCPI commands are built here. Each one that can names the
 * channel, and each setting is read back. None resets the supply, clears a tripped protection or
 * switches the output on. */
#ifndef DC_SWEEP_PSU_H
#define DC_SWEEP_PSU_H

#include "host/transport.h"
#include "sweep/settings.h"

typedef struct {
    dc_pool *pool;
    const dc_sweep_settings *settings;
    dc_transport *transport;         /* NULL in a dry run */
    dc_string_list dry_run_commands; /* the settings that would have been sent */
    uint32_t channel_count;          /* set by dc_psu_identify */
    bool is_modified;                /* a setting has been sent */
    int set_mv;                      /* the voltage that was sent last */
} dc_psu;

/* Validates the address, but does not connect. */
decrest_status dc_psu_init(dc_pool *pool, const dc_sweep_settings *settings, dc_psu *psu,
                           decrest_error *err);

/* Fails unless the instrument is a DP800 that has the channel, at a voltage that is safe for one
 * cell. Sends only queries. */
decrest_status dc_psu_identify(dc_psu *psu, decrest_error *err);

typedef struct {
    double voltage_v, current_a;
    bool is_current_limited; /* at any time since the previous reading */
} dc_psu_reading;

/* Fails if a protection has tripped or the output is off. If psu->is_modified and the voltage is
 * too high for one cell, it switches the output off and fails. */
decrest_status dc_psu_read(dc_psu *psu, dc_psu_reading *reading, decrest_error *err);

/* Sets the voltage to max_mv, the current limit, and the overvoltage protection (OVP). */
decrest_status dc_psu_configure(dc_psu *psu, decrest_error *err);

/* Fails without sending if `voltage_mv` is outside the sweep's range. */
decrest_status dc_psu_set_voltage(dc_psu *psu, int voltage_mv, decrest_error *err);

/* Waits until the measured voltage matches set_mv. After the timeout, a lower voltage is accepted
 * only if the supply is limiting its current. */
decrest_status dc_psu_wait_until_settled(dc_psu *psu, decrest_error *err);

/* Sets the voltage to max_mv, and reconnects and retries on failure. It cannot be cancelled. */
decrest_status dc_psu_restore_voltage(dc_psu *psu, decrest_error *err);

#endif
