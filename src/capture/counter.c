#include "capture/counter.h"

#include <math.h>

enum { BATCH_SAMPLES = 256 };

#define MIN_MODULUS 0x1p16 /* no hardware counter is narrower */

dc_counter dc_detect_counter(const double *values, size_t count)
{
    size_t rise_count = 0, fall_count = 0, reversal_count = 0, delayed_count = 0;
    double previous_value = NAN, previous_step = 0;
    bool is_repeated = false;
    for (size_t i = 0; i < count; i++) {
        double step = values[i] - previous_value;
        if (step > 0 || step < 0) {
            rise_count += step > 0;
            fall_count += step < 0;
            reversal_count += step * previous_step < 0;
            delayed_count += is_repeated;
            previous_step = step;
        }
        if (!isnan(values[i])) {
            is_repeated = step == 0;
            previous_value = values[i];
        }
    }
    size_t step_count = rise_count + fall_count;
    dc_counter counter = {.kind = DC_COUNTER_AMBIGUOUS};
    if (5 * (rise_count < fall_count ? rise_count : fall_count) <= step_count) {
        counter.kind = DC_COUNTER_CUMULATIVE;
        counter.is_decreasing = fall_count > rise_count;
        /* A power-gated rail also repeats its total, but then changes in consecutive samples. */
        counter.is_oversampled = 4 * delayed_count >= step_count;
    } else if (3 * reversal_count >= step_count) {
        counter.kind = DC_COUNTER_PER_SAMPLE;
    }
    return counter;
}

/* Returns the increment from `previous_total` to `total` if the counter overflowed at the next
 * power of two, or else NAN. */
static double compute_wrapped_increment(double previous_total, double total)
{
    double modulus = exp2(floor(log2(previous_total)) + 1);
    if (!(modulus >= MIN_MODULUS))
        return NAN;
    return total - previous_total + (total < 0 ? 2 * modulus : modulus);
}

/* Returns the increment of a cumulative counter up to `total`, or NAN if it is unknown. No step
 * against the counter's direction may exceed the rate seen so far, so a reset is never a peak. */
static double compute_increment(dc_counter *counter, double total, double duration_s)
{
    double sign = counter->is_decreasing ? -1 : 1, previous_total = counter->interval_start.value;
    double increment = sign * (total - previous_total);
    double max_increment = counter->max_rate * duration_s;
    /* A failed read yields one wrong total, and the counter then resumes. */
    bool is_resuming = counter->follows_jump && sign * (total - counter->total_before_jump) >= 0;
    counter->follows_jump = false;
    if (is_resuming)
        return NAN;
    if (increment >= -max_increment && !(increment < 0 && total < previous_total / 2))
        return increment;
    increment = compute_wrapped_increment(previous_total, total);
    if (increment >= 0 && increment <= max_increment)
        return increment;
    counter->follows_jump = true;
    counter->total_before_jump = previous_total;
    return NAN;
}

/* Returns the mean rate from counter->interval_start to `sample`, or NAN if it is unknown. */
static double compute_rate(dc_counter *counter, dc_timed_sample sample)
{
    double duration_s = sample.time_s - counter->interval_start.time_s;
    if (counter->kind == DC_COUNTER_PER_SAMPLE)
        return sample.value / duration_s;
    counter->interval_count++;
    /* The first total was already of unknown age when it was read. */
    if (counter->is_oversampled && counter->interval_count == 1)
        return NAN;
    double rate = compute_increment(counter, sample.value, duration_s) / duration_s;
    counter->max_rate = fmax(counter->max_rate, fabs(rate));
    return rate;
}

static bool is_update(const dc_counter *counter, dc_timed_sample sample)
{
    if (sample.time_s <= counter->interval_start.time_s)
        return false;
    if (counter->kind == DC_COUNTER_PER_SAMPLE)
        return true;
    return !isnan(sample.value) &&
           !(counter->is_oversampled && sample.value == counter->interval_start.value);
}

/* Adds a sample of `rate` at each pending time. */
static decrest_status flush_pending_samples(dc_counter *counter, dc_capture_reader *reader,
                                            double rate, decrest_error *err)
{
    double rates[BATCH_SAMPLES];
    dc_sample_block block = {.times_s = counter->pending_times_s.items};
    for (size_t remaining = counter->pending_times_s.count; remaining; remaining -= block.count) {
        block.count = remaining < BATCH_SAMPLES ? remaining : BATCH_SAMPLES;
        for (size_t i = 0; i < block.count; i++)
            rates[i] = rate;
        DC_TRY(dc_capture_reader_add_samples(reader, DC_CHANNEL_SIGNAL, block, rates, err));
        block.times_s += block.count;
    }
    counter->pending_times_s.count = 0;
    return DECREST_OK;
}

decrest_status dc_counter_add_samples(dc_counter *counter, dc_capture_reader *reader,
                                      dc_sample_block block, const double *values,
                                      decrest_error *err)
{
    for (size_t i = 0; i < block.count; i++) {
        dc_timed_sample sample = {values[i], dc_sample_block_get_time(&block, i)};
        if (counter->pending_times_s.count && is_update(counter, sample))
            DC_TRY(flush_pending_samples(counter, reader, compute_rate(counter, sample), err));
        if (counter->follows_jump && !counter->has_warned) {
            counter->has_warned = true;
            DC_WARN(&reader->warnings,
                    "The counter is reset, first at %g s; such an interval is a missing sample.",
                    sample.time_s);
        }
        if (!counter->pending_times_s.count)
            counter->interval_start = sample;
        if (counter->kind == DC_COUNTER_PER_SAMPLE || !isnan(counter->interval_start.value))
            DC_CHECK_ALLOC(DC_PUSH(reader->scratch_pool, counter->pending_times_s, sample.time_s));
    }
    return DECREST_OK;
}
