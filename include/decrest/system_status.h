/* `decrest status`: a snapshot of the battery, thermal and load sensors, and the advice (power mode
 * and current limit) of the governor, the runtime's power-management policy. In the library
 * decrest-tools. */
#ifndef DECREST_SYSTEM_STATUS_H
#define DECREST_SYSTEM_STATUS_H

#include <decrest/governor.h>

typedef struct {
    const decrest_readings *readings;     /* for decrest_readings_source */
    const decrest_conditions *conditions; /* the values in `readings` */
    decrest_advice advice;                /* for `conditions`, without a model or history */
} decrest_system_status;

/**
 * @brief Read the sensors once, and compute the governor's advice for those conditions.
 * @param options The governor's options, or NULL for the defaults.
 * @param[out] result To be freed with decrest_free. NULL on failure.
 * @param[out] err Filled in on failure.
 * @return DECREST_OK, or an error of decrest_readings_take or decrest_advise.
 * @note Thread-safe.
 */
DECREST_API decrest_status decrest_system_status_read(const decrest_governor_options *options,
                                                      decrest_system_status **result,
                                                      decrest_error *err);

#endif
