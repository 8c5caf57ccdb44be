/* Parses a date and a time of day, in the spellings of loggers, spreadsheets and date(1). */
#ifndef DC_TABLE_TIMESTAMP_H
#define DC_TABLE_TIMESTAMP_H

#include "base/str.h"

/* Parses all of `text` as [weekday] [date] time [AM|PM] [zone] [year]. *time_s is Unix time, or
 * seconds since midnight if the date is absent, has no year, or has an unknown order of day and
 * month, as in "03/04/2025". A time with no known UTC offset is taken as UTC. Thread-safe. */
bool dc_parse_timestamp(dc_str text, long double *time_s);

#endif
