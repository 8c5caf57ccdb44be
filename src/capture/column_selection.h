/* Selects the columns of a CSV capture (an instrument's recording), by the value of an option or by
 * their quantity. The signal is the current, power or voltage to analyse. */
#ifndef DC_CAPTURE_COLUMN_SELECTION_H
#define DC_CAPTURE_COLUMN_SELECTION_H

#include "capture/column_sample.h"

/* The options that name a column. */
typedef enum { DC_SELECT_SIGNAL, DC_SELECT_VOLTAGE, DC_SELECT_MARKER } dc_column_option;

/* Finds the one unselected column that `query`, the value of `option`, names by its header or its
 * 1-based position. An error lists the columns that suit the option. */
decrest_status dc_find_requested_column(const dc_column_sample *sample, dc_column_option option,
                                        dc_str query, uint32_t *column, decrest_error *err);

/* Finds the signal if no option names it. An error lists the columns that could be the signal. */
decrest_status dc_find_default_signal(const dc_column_sample *sample, uint32_t *column,
                                      decrest_error *err);

/* Returns the only column that could be the supply voltage, or DC_NONE. */
uint32_t dc_find_default_voltage(const dc_column_sample *sample);

#endif
