/* The format-independent part of reading a capture, an instrument's recording of current, power or
 * voltage. A format's parser describes the signal and then adds its samples; the reader selects the
 * time range, resamples, and collects statistics and the pulses on digital inputs (pins). */
#ifndef DC_CAPTURE_READER_H
#define DC_CAPTURE_READER_H

#include "base/warnings.h"
#include "capture/outliers.h"

enum { DC_MAX_PINS = 8, DC_MAX_PIN_PULSES = 250000 };

/* A digital input of the instrument. */
typedef struct {
    const char *name;
    dc_interval_list pulses; /* while the pin is high, the last pulse ends at INFINITY */
    bool has_overflowed;     /* the pin has more than DC_MAX_PIN_PULSES pulses */
} dc_pin;

typedef struct {
    dc_pool *result_pool;  /* owns the capture */
    dc_pool *scratch_pool; /* freed once the file has been read */
    const char *path;
    const decrest_capture_options *options;
    const decrest_observer *observer;
    double max_bin_width_s;
    dc_capture_tuning tuning;
    const dc_random_access_file *file;
    dc_str head; /* the first bytes of `file` */

    /* The format sets `format`, `column`, `holds_means` and `start_s` in capture->raw, any
     * capture->marks_s, and the names of the pins. While the file is read, times are relative to
     * its first sample, not to the selected range. */
    dc_capture *capture;
    dc_warnings warnings;
    const char *marks_path; /* a JSON file with the inferences' start and end times, or NULL */
    dc_pin pins[DC_MAX_PINS];
    size_t pin_count;
    unsigned high_pin_mask; /* bit i is the current level of pins[i] */

    dc_outlier_detector *outlier_detectors[DC_CHANNEL_COUNT]; /* receive the samples, unless NULL */
    dc_quantity quantity; /* of the signal, after any shunt conversion */
    /* The min/max envelope, or NULL. It is in the file's unit until dc_capture_reader_finish. */
    decrest_outline *outline;
    uint64_t gap_count;  /* of sample intervals above dc_sample_timing.max_interval_s */
    double gap_total_s;  /* the sum of the sample intervals that are gaps */
    bool has_timestamps; /* the file has a timestamp for each sample */
    bool is_past_range;  /* the signal has reached options->to_s, so the format may stop */
} dc_capture_reader;

/* Replaces the file's *unit by the one that `option_value` names, unless that is NULL.
 * `option_name` is for messages. */
decrest_status dc_capture_reader_override_unit(dc_capture_reader *reader, const char *option_name,
                                               const char *option_value, dc_physical_unit *unit,
                                               decrest_error *err);

/* Validates the signal's unit and timing. Call it once, before adding samples. `voltage_scale`
 * converts the voltage channel to volts, and is 0 if there is none. */
decrest_status dc_capture_reader_begin(dc_capture_reader *reader, dc_physical_unit signal_unit,
                                       double voltage_scale, dc_sample_timing timing,
                                       decrest_error *err);

/* Adds those of block.count `values` that are in the selected range. For any time span, add the
 * signal before the voltage and the pins. */
decrest_status dc_capture_reader_add_samples(dc_capture_reader *reader, dc_channel channel,
                                             dc_sample_block block, const double *values,
                                             decrest_error *err);

/* Like dc_capture_reader_add_samples, for unaligned IEEE 754 values of `value_size` 4 or 8.
 * block.times_s must be NULL. */
decrest_status dc_capture_reader_add_binary_samples(dc_capture_reader *reader, dc_channel channel,
                                                    dc_sample_block block, const char *bytes,
                                                    size_t value_size, decrest_error *err);

/* Adds block.count pin samples. Bit i of each of `levels` is the level of pins[i]; bits outside
 * `pin_mask` are ignored. */
decrest_status dc_capture_reader_add_pin_levels(dc_capture_reader *reader, dc_sample_block block,
                                                const uint8_t *levels, unsigned pin_mask,
                                                decrest_error *err);

/* Closes the last bins, and computes the statistics in capture->raw. */
decrest_status dc_capture_reader_finish(dc_capture_reader *reader, decrest_error *err);

#endif
