/* A capture is an instrument's recording of a device's current, power or voltage. */
#ifndef DECREST_CAPTURE_H
#define DECREST_CAPTURE_H

#include <decrest/outline.h>

/* How to read a capture. A field that is 0 or NULL selects its default. */
typedef struct {
    /* The signal: a column header or a 1-based position; in a Joulescope JLS file, a signal name or
     * number; in a tegrastats log, a rail or a sum "A+B". If the rows are from several devices or
     * rails, the suffix "@ID" selects one. Default: the current, else the power, else a charge or
     * energy counter, else a voltage. */
    const char *column;
    /* The supply voltage, named like `column`. Default: the only column in volts, if any. */
    const char *voltage_column;
    /* The digital input that is high during an inference. Default: the only pin that changes. */
    const char *marker;
    const char *unit;      /* the signal's unit, such as "mA"; default: from the file */
    const char *time_unit; /* the time column's unit, such as "ms"; default: from the file */
    /* A file with a JSON array of marks: the start and end time of each inference, in seconds from
     * the first sample or in Unix time. Default: the "vertical marker" annotations of a JLS file,
     * or the timestamps file of MLPerf's EnergyRunner. */
    const char *marks_path;
    double rate_hz;   /* the sample rate, overriding the file's times; ignored for JLS */
    double shunt_ohm; /* the shunt resistance, to convert a signal in volts to amperes */
    /* The range to read, in seconds from the first sample. `to_s` is exclusive; its default is the
     * end of the capture. */
    double from_s, to_s;
    bool keeps_outline; /* compute the min/max envelope, decrest_capture.outline */
} decrest_capture_options;

/* Statistics of the raw samples in the selected range, including idle time. */
typedef struct {
    const char *format; /* the detected file format, such as "Joulescope JLS" */
    const char *column; /* the name of the signal that was read */
    const char *unit;   /* "A", "W", or "V" for a voltage without a shunt resistance */
    uint64_t samples;   /* the number of samples, including the missing ones */
    uint64_t missing;   /* the number of samples without a value, such as NaN or an overload */
    double rate_hz;     /* the mean sample rate, excluding gaps */
    double start_s;     /* the time of the first sample, on the file's clock */
    double duration_s;  /* from the first sample to the end of the last */
    double mean, peak;  /* in `unit` */
    double peak_at_s;   /* the time of `peak`, from the first sample */
    double papr;        /* the peak-to-average power ratio, peak / mean; NAN unless mean > 0 */
    bool holds_means;   /* the instrument averages each sample over time, which attenuates peaks */
    decrest_strings notes; /* warnings about data that was corrected or skipped */
    /* The min/max envelope of the samples, in `unit`; NULL unless `keeps_outline` was set. */
    const decrest_outline *outline;
} decrest_capture;

#endif
