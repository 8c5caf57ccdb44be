/* Converts a column of energy or charge to power or current, by differentiation over time. */
#ifndef DC_CAPTURE_COUNTER_H
#define DC_CAPTURE_COUNTER_H

#include "capture/reader.h"

typedef enum {
    DC_COUNTER_AMBIGUOUS,
    DC_COUNTER_CUMULATIVE, /* each value is a running total */
    DC_COUNTER_PER_SAMPLE, /* each value is the amount since the previous sample */
} dc_counter_kind;

typedef struct {
    dc_counter_kind kind;
    bool is_decreasing;  /* it counts down, like a battery's remaining charge */
    bool is_oversampled; /* it is polled faster than it is updated, so its values repeat */

    /* The state of dc_counter_add_samples. */
    dc_timed_sample interval_start;  /* valid if there are pending times */
    DC_LIST(double) pending_times_s; /* of the samples from interval_start on */
    uint64_t interval_count;
    double max_rate;          /* the largest magnitude so far */
    double total_before_jump; /* valid if follows_jump */
    bool follows_jump, has_warned;
} dc_counter;

/* Classifies a counter by its first `count` values, which may include NAN. */
dc_counter dc_detect_counter(const double *values, size_t count);

/* Adds the rate of change of `values` to the reader's signal. A sample is the mean rate from its
 * time to the counter's next update, so the samples from the last update on are never added. */
decrest_status dc_counter_add_samples(dc_counter *counter, dc_capture_reader *reader,
                                      dc_sample_block block, const double *values,
                                      decrest_error *err);

#endif
