/* Reads a capture, an instrument's recording of current, power or voltage, in one pass, and
 * resamples it into uniform time bins. The bins need not fit in memory. */
#ifndef DC_CAPTURE_CAPTURE_H
#define DC_CAPTURE_CAPTURE_H

#include "base/pool.h"

#include <decrest/capture.h>

/* The signal is the quantity to analyse. The supply voltage is optional. */
typedef enum { DC_CHANNEL_SIGNAL, DC_CHANNEL_VOLTAGE } dc_channel;

typedef struct {
    double start_s, end_s;
} dc_interval;

typedef DC_LIST(dc_interval) dc_interval_list;

/* Times are relative to the first sample in the selected range, options.from_s to options.to_s. */
typedef struct {
    const char *path;
    decrest_capture raw; /* statistics of the samples before resampling */
    bool has_voltage;
    bool is_negated; /* the signal's mean was negative, so its sign is reversed */

    /* Bin i is the mean from i * bin_width_s to (i + 1) * bin_width_s in SI units, or NAN in a
     * gap. */
    double bin_width_s;
    uint64_t bin_count;
    struct dc_resampler *resampler;

    const char *marker;      /* the digital input that is high during each inference, or NULL */
    dc_interval_list pulses; /* the intervals in which that input is high */
    /* The start and end times of inferences, ascending; from a marks file or from annotations. */
    DC_LIST(double) marks_s;
} dc_capture;

/* Detects the format from the content, and reads the file. A `path` of "-" is standard input. Bins
 * are at most `max_bin_width_s` wide, unless the sample period is longer. */
decrest_status dc_capture_open(dc_pool *pool, const char *path,
                               const decrest_capture_options *options, double max_bin_width_s,
                               const decrest_observer *observer, dc_capture *capture,
                               decrest_error *err);

/* Performance parameters, which never affect the result. 0 selects a default. */
typedef struct {
    size_t block_bytes; /* the input size of one parsing job */
    size_t thread_count;
    size_t max_resident_bins; /* per channel; further bins are spilled to a temporary file */
} dc_capture_tuning;

/* Like dc_capture_open, with explicit performance parameters. */
decrest_status dc_capture_open_tuned(dc_pool *pool, const char *path,
                                     const decrest_capture_options *options, double max_bin_width_s,
                                     const decrest_observer *observer, dc_capture_tuning tuning,
                                     dc_capture *capture, decrest_error *err);

/* Copies `count` bins, starting at `first_bin`, to `values`. Bins outside the capture are NAN. */
decrest_status dc_capture_read_bins(const dc_capture *capture, dc_channel channel,
                                    int64_t first_bin, size_t count, float *values,
                                    decrest_error *err);

#endif
