#include "capture/resampler.h"

#include "base/options.h"
#include "base/simd.h"

#include <math.h>

#define BINS_PER_NONUNIFORM_SAMPLE 8
/* These limit the bin count, so that a corrupt timestamp cannot fill the disk with a gap. */
#define MAX_GAP_BINS 0x1p26
#define MAX_BINS_PER_SAMPLE 64

enum { BATCH_SAMPLES = 2048 }; /* a batch fits in the L1 cache */

void dc_resampler_init(dc_resampler *resampler, dc_sample_timing timing, double max_bin_width_s)
{
    resampler->timing = timing;
    /* An integer number of samples per bin, so that no sample period spans two bins. */
    resampler->bin_width_s =
        timing.period_s * fmax(1, floor(max_bin_width_s / timing.period_s + 1e-6));
    if (timing.is_nonuniform && timing.period_s > max_bin_width_s)
        resampler->bin_width_s =
            fmax(max_bin_width_s, timing.period_s / BINS_PER_NONUNIFORM_SAMPLE);
    resampler->edge_offset_s = fmin(timing.period_s, resampler->bin_width_s) / 2;
    for (size_t i = 0; i < DC_ARRAY_SIZE(resampler->channels); i++) {
        dc_resampler_channel *channel = &resampler->channels[i];
        channel->timing = timing;
        channel->min.value = INFINITY;
        channel->max.value = -INFINITY;
        channel->last_sample = (dc_timed_sample){.value = NAN};
    }
}

static uint64_t get_spilled_bin_count(const dc_resampler_channel *channel)
{
    return channel->spill_file ? channel->spill_file->size / sizeof(float) : 0;
}

uint64_t dc_resampler_channel_get_bin_count(const dc_resampler_channel *channel)
{
    return get_spilled_bin_count(channel) + channel->resident_bins.count;
}

/* Grows the full buffer of resident bins or, once it is at its limit, spills it to disk. */
static decrest_status grow_or_spill(const dc_resampler *resampler, dc_resampler_channel *channel,
                                    decrest_error *err)
{
    enum { INITIAL_BINS = 4096 };
    size_t max_count = resampler->max_resident_bins;
    if (channel->resident_bins.capacity < max_count) {
        size_t extra_count = max_count < INITIAL_BINS ? max_count : INITIAL_BINS;
        DC_CHECK_ALLOC(DC_RESERVE(resampler->pool, channel->resident_bins, extra_count));
        return DECREST_OK;
    }
    if (!channel->spill_file)
        DC_TRY(dc_random_access_file_create_temporary(resampler->pool, &channel->spill_file, err));
    dc_str bytes = {(const char *)channel->resident_bins.items,
                    channel->resident_bins.count * sizeof(float)};
    channel->resident_bins.count = 0;
    return dc_random_access_file_append(channel->spill_file, bytes, err);
}

static decrest_status append_bin(const dc_resampler *resampler, dc_resampler_channel *channel,
                                 double value, decrest_error *err)
{
    if (channel->resident_bins.count == channel->resident_bins.capacity)
        DC_TRY(grow_or_spill(resampler, channel, err));
    channel->resident_bins.items[channel->resident_bins.count++] = (float)(value * channel->scale);
    return DECREST_OK;
}

static double get_first_edge(const dc_resampler *resampler)
{
    return resampler->origin_s - resampler->edge_offset_s;
}

static double get_bin_start(const dc_resampler *resampler, double bin_index)
{
    return get_first_edge(resampler) + bin_index * resampler->bin_width_s;
}

/* Empties the open (accumulating) bin, and returns its mean. */
static double close_bin(dc_resampler_channel *channel)
{
    double mean = channel->open_count ? channel->open_sum / (double)channel->open_count : NAN;
    channel->closed_sums[dc_resampler_channel_get_bin_count(channel) % 4] += channel->open_sum;
    channel->open_sum = 0;
    channel->open_count = 0;
    return mean;
}

/* Closes the open bin, and fills the empty bins before the one that contains
 * `time_s`. */
static decrest_status advance_to_time(const dc_resampler *resampler, dc_resampler_channel *channel,
                                      double time_s, decrest_error *err)
{
    const dc_timed_sample last_sample = channel->last_sample;
    bool is_gap = time_s - last_sample.time_s > channel->timing.max_interval_s;
    double hold_end_s = is_gap ? last_sample.time_s + channel->timing.period_s : time_s;
    double hold_end_bin = floor((hold_end_s - get_first_edge(resampler)) / resampler->bin_width_s);
    double target_bin = floor((time_s - get_first_edge(resampler)) / resampler->bin_width_s);
    /* The division can round differently from get_bin_start, which defines the edges. */
    target_bin += (time_s >= get_bin_start(resampler, target_bin + 1)) -
                  (time_s < get_bin_start(resampler, target_bin));
    double max_bin = MAX_GAP_BINS + MAX_BINS_PER_SAMPLE * (double)channel->sample_count;
    if (!(target_bin <= max_bin))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: at %g s the time jumps by %g s; the limit for all gaps is %.3g s; "
                       "select a range with %s or %s",
                       resampler->path, last_sample.time_s, time_s - last_sample.time_s,
                       max_bin * resampler->bin_width_s, DC_OPTION(from_s), DC_OPTION(to_s));

    DC_TRY(append_bin(resampler, channel, close_bin(channel), err));
    double held_value =
        dc_value_range_contains(channel->valid_range, last_sample.value) ? last_sample.value : NAN;
    for (uint64_t bin = dc_resampler_channel_get_bin_count(channel); (double)bin < target_bin;
         bin++)
        DC_TRY(append_bin(resampler, channel, (double)bin < hold_end_bin ? held_value : NAN, err));
    return DECREST_OK;
}

static void update_extrema(dc_resampler_channel *channel, dc_timed_sample sample)
{
    if (sample.value < channel->min.value)
        channel->min = sample;
    if (sample.value > channel->max.value)
        channel->max = sample;
}

/* Adds samples one at a time from `first_index`, which must be in the open bin, while each is in
 * the open bin or the next. After `stop_index` it stops at the next bin edge. Returns the index of
 * the first sample that was not added. */
static size_t add_single_samples(const dc_resampler *resampler, dc_resampler_channel *channel,
                                 dc_sample_block block, const double *values, size_t first_index,
                                 size_t stop_index)
{
    const double bin_width_s = resampler->bin_width_s, first_edge_s = get_first_edge(resampler);
    const double scale = channel->scale;
    double min = channel->min.value, max = channel->max.value;
    double open_sum = channel->open_sum;
    double next_bin = (double)dc_resampler_channel_get_bin_count(channel) + 1;
    double next_edge_s = first_edge_s + next_bin * bin_width_s;
    int64_t open_count = (int64_t)channel->open_count;
    uint64_t spilled_count = get_spilled_bin_count(channel);
    size_t resident_count = channel->resident_bins.count, i = first_index;

    for (; i < block.count; i++) {
        double time_s = dc_sample_block_get_time(&block, i), value = values[i];
        if (time_s >= next_edge_s && i > first_index) {
            next_bin++;
            next_edge_s = first_edge_s + next_bin * bin_width_s;
            if (time_s >= next_edge_s || open_count == 0 || i > stop_index ||
                resident_count == channel->resident_bins.capacity)
                break;
            channel->closed_sums[(spilled_count + resident_count) % 4] += open_sum;
            channel->resident_bins.items[resident_count++] =
                (float)(open_sum / (double)open_count * scale);
            open_sum = 0;
            open_count = 0;
        }
        if (__builtin_expect(!(value >= min && value <= max), 0)) {
            if (!dc_value_range_contains(channel->valid_range, value)) {
                channel->missing_count++;
                continue;
            }
            update_extrema(channel, (dc_timed_sample){value, time_s});
            min = channel->min.value;
            max = channel->max.value;
        }
        open_sum += value;
        open_count++;
    }
    channel->open_sum = open_sum;
    channel->open_count = (uint64_t)open_count;
    channel->resident_bins.count = resident_count;
    return i;
}

/* Whether the `count` samples from `first_index` are all in bin `bin_index`, and at least
 * `margin_s` from its edges. */
static inline bool is_range_in_bin(const dc_resampler *resampler, const dc_sample_block *block,
                                   size_t first_index, size_t count, double bin_index,
                                   double margin_s)
{
    return dc_sample_block_get_time(block, first_index) >=
               get_bin_start(resampler, bin_index) + margin_s &&
           dc_sample_block_get_time(block, first_index + count - 1) <
               get_bin_start(resampler, bin_index + 1) - margin_s;
}

/* Returns how many consecutive bins, starting with the open one, each contain the next
 * `samples_per_bin` samples from `first_index`. Examines at most one batch. */
static size_t count_full_bins(const dc_resampler *resampler, const dc_resampler_channel *channel,
                              dc_sample_block block, size_t first_index, size_t samples_per_bin)
{
    size_t sample_count = block.count - first_index;
    size_t max_count =
        (sample_count < BATCH_SAMPLES ? sample_count : BATCH_SAMPLES) / samples_per_bin;
    size_t free_count = channel->resident_bins.capacity - channel->resident_bins.count;
    max_count = max_count < free_count ? max_count : free_count;
    double bin_index = (double)dc_resampler_channel_get_bin_count(channel);
    /* If regular samples are aligned with the first and the last bin, they are with all. */
    double margin_s = 2 * BATCH_SAMPLES * DC_MAX_REGULAR_JITTER * channel->timing.period_s;
    if (dc_sample_block_is_regular(&block) && max_count &&
        is_range_in_bin(resampler, &block, first_index, samples_per_bin, bin_index, margin_s) &&
        is_range_in_bin(resampler, &block, first_index + (max_count - 1) * samples_per_bin,
                        samples_per_bin, bin_index + (double)max_count - 1, margin_s))
        return max_count;
    size_t count = 0;
    while (count < max_count &&
           is_range_in_bin(resampler, &block, first_index + count * samples_per_bin,
                           samples_per_bin, bin_index, 0)) {
        count++;
        bin_index++;
    }
    return count;
}

/* Appends the means of `bin_count` groups of `stride` values. `bin_count` is a multiple of four,
 * because four sums are interleaved to hide the latency of addition. */
static inline __attribute__((always_inline)) void
append_means(dc_resampler_channel *channel, const double *values, size_t bin_count, size_t stride)
{
    typedef float f32x2 __attribute__((vector_size(8)));
    float *means = channel->resident_bins.items + channel->resident_bins.count;
    double *sums = channel->closed_sums, scale = channel->scale;
    uint64_t first_bin = dc_resampler_channel_get_bin_count(channel);
    dc_f64x2 first_total = {sums[first_bin % 4], sums[(first_bin + 1) % 4]};
    dc_f64x2 second_total = {sums[(first_bin + 2) % 4], sums[(first_bin + 3) % 4]};
    for (size_t bin = 0; bin < bin_count; bin += 4, values += 4 * stride) {
        dc_f64x2 first = {values[0], values[stride]};
        dc_f64x2 second = {values[2 * stride], values[3 * stride]};
        for (size_t i = 1; i < stride; i++) {
            first += (dc_f64x2){values[i], values[i + stride]};
            second += (dc_f64x2){values[i + 2 * stride], values[i + 3 * stride]};
        }
        first_total += first;
        second_total += second;
        f32x2 first_means = __builtin_convertvector(first / (double)stride * scale, f32x2);
        f32x2 second_means = __builtin_convertvector(second / (double)stride * scale, f32x2);
        memcpy(means + bin, &first_means, sizeof first_means);
        memcpy(means + bin + 2, &second_means, sizeof second_means);
    }
    for (size_t i = 0; i < 2; i++) {
        sums[(first_bin + i) % 4] = first_total[i];
        sums[(first_bin + i + 2) % 4] = second_total[i];
    }
    channel->resident_bins.count += bin_count;
}

/* The fast path of add_single_samples, with the same result. The open bin must be empty. Stops at
 * the first bin with an irregular sample count, a missing sample or a new extremum. */
static size_t add_full_bins(const dc_resampler *resampler, dc_resampler_channel *channel,
                            const dc_sample_block *block, const double *values, size_t first_index)
{
    size_t samples_per_bin = (size_t)fmax(
        1, fmin(resampler->bin_width_s / channel->timing.period_s + 0.5, BATCH_SAMPLES));
    size_t bin_count = count_full_bins(resampler, channel, *block, first_index, samples_per_bin);
    bin_count = dc_count_leading_in_range(values + first_index, NULL, bin_count * samples_per_bin,
                                          channel->min.value, channel->max.value) /
                samples_per_bin;
    if (!bin_count)
        return first_index;
    /* The last bin stays open. */
    size_t grouped_count = (bin_count - 1) / 4 * 4;
    if (samples_per_bin == 1)
        append_means(channel, values + first_index, grouped_count, 1); /* specialized by inlining */
    else
        append_means(channel, values + first_index, grouped_count, samples_per_bin);
    for (size_t bin = grouped_count; bin < bin_count; bin++) {
        if (channel->open_count) {
            float mean = (float)(close_bin(channel) * channel->scale);
            channel->resident_bins.items[channel->resident_bins.count++] = mean;
        }
        double sum = 0;
        for (size_t i = 0; i < samples_per_bin; i++)
            sum += values[first_index + bin * samples_per_bin + i];
        channel->open_sum = sum;
        channel->open_count = samples_per_bin;
    }
    return first_index + bin_count * samples_per_bin;
}

decrest_status dc_resampler_add_samples(dc_resampler *resampler, dc_channel channel_id,
                                        const dc_sample_block *block, const double *values,
                                        decrest_error *err)
{
    dc_resampler_channel *channel = &resampler->channels[channel_id];
    for (size_t i = 0, next_index, retry_index = 0; i < block->count; i = next_index) {
        double time_s = dc_sample_block_get_time(block, i);
        double next_bin = (double)dc_resampler_channel_get_bin_count(channel) + 1;
        if (time_s >= get_bin_start(resampler, next_bin))
            DC_TRY(advance_to_time(resampler, channel, time_s, err));
        next_index = i;
        if (i >= retry_index && channel->open_count == 0) {
            next_index = add_full_bins(resampler, channel, block, values, i);
            /* The fast path scans a batch, so skip it for one batch if it made little progress. */
            if (next_index - i < BATCH_SAMPLES / 8)
                retry_index = i + BATCH_SAMPLES;
        }
        if (next_index == i)
            next_index = add_single_samples(resampler, channel, *block, values, i, retry_index);
        channel->sample_count += next_index - i;
        channel->last_sample.value = values[next_index - 1];
        channel->last_sample.time_s = dc_sample_block_get_time(block, next_index - 1);
    }
    return DECREST_OK;
}

decrest_status dc_resampler_flush_channel(dc_resampler *resampler, dc_channel channel_id,
                                          decrest_error *err)
{
    dc_resampler_channel *channel = &resampler->channels[channel_id];
    return advance_to_time(resampler, channel,
                           channel->last_sample.time_s + channel->timing.period_s, err);
}

decrest_status dc_resampler_read_bins(const dc_resampler *resampler, dc_channel channel_id,
                                      int64_t first_bin, size_t count, float *values,
                                      decrest_error *err)
{
    const dc_resampler_channel *channel = &resampler->channels[channel_id];
    int64_t signal_end =
        (int64_t)dc_resampler_channel_get_bin_count(&resampler->channels[DC_CHANNEL_SIGNAL]);
    int64_t end = (int64_t)dc_resampler_channel_get_bin_count(channel);
    end = end < signal_end ? end : signal_end;
    int64_t spilled_end = (int64_t)get_spilled_bin_count(channel);
    /* Each iteration copies from one region: before bin 0, spilled, resident, or after the end. */
    for (size_t offset = 0, copy_count; offset < count; offset += copy_count) {
        int64_t bin = first_bin + (int64_t)offset;
        int64_t region_end = bin < 0                                  ? 0
                             : bin < spilled_end && spilled_end < end ? spilled_end
                                                                      : end;
        copy_count = count - offset;
        if (bin < region_end && (uint64_t)(region_end - bin) < copy_count)
            copy_count = (size_t)(region_end - bin);
        if (bin < 0 || bin >= end)
            for (size_t i = 0; i < copy_count; i++)
                values[offset + i] = NAN;
        else if (bin < spilled_end)
            DC_TRY(dc_random_access_file_read(channel->spill_file, (uint64_t)bin * sizeof(float),
                                              copy_count * sizeof(float), values + offset, err));
        else
            memcpy(values + offset, channel->resident_bins.items + (bin - spilled_end),
                   copy_count * sizeof(float));
    }
    if (channel_id == DC_CHANNEL_SIGNAL && resampler->is_signal_negated)
        for (size_t i = 0; i < count; i++)
            values[i] = -values[i];
    return DECREST_OK;
}
