#include "power/signal.h"

#include "power/statistics.h"

#include <math.h>

enum { BLOCK_BIN_COUNT = 8192, MAX_UNLISTED_GAP_LENGTH = 4 };

typedef struct {
    dc_pool *pool;
    dc_signal signal;
    dc_interval_list *gaps; /* may be NULL */
    double sample_period_s; /* gaps that are closer than this are listed as one */
    float last_value;
    size_t gap_length; /* the number of missing bins since last_value */
} gap_filler;

/* Lists the gap that contains the last `gap_length` bins up to and including `bin_index`. */
static decrest_status list_gap(gap_filler *filler, size_t bin_index, decrest_error *err)
{
    double bin_width_s = filler->signal.capture->bin_width_s;
    dc_interval gap = {(double)(bin_index + 1 - filler->gap_length) * bin_width_s,
                       (double)(bin_index + 1) * bin_width_s};
    dc_interval_list *gaps = filler->gaps;
    if (gaps->count && gap.start_s < gaps->items[gaps->count - 1].end_s + filler->sample_period_s)
        gaps->items[gaps->count - 1].end_s = gap.end_s;
    else
        DC_CHECK_ALLOC(DC_PUSH(filler->pool, *gaps, gap));
    return DECREST_OK;
}

/* Replaces the missing ones of the `count` bins from `first_bin`. */
static decrest_status fill_gaps(gap_filler *filler, size_t first_bin, float *bins, size_t count,
                                decrest_error *err)
{
    /* A dot product is the fastest test that all bins are finite. */
    bool has_zero_dropouts = filler->signal.has_zero_dropouts;
    bool is_complete = !has_zero_dropouts && isfinite(dc_compute_dot_product(bins, bins, count));
    for (size_t i = 0; i < count && !isfinite(filler->last_value); i++)
        filler->last_value = bins[i]; /* a gap at the start holds the first value after it */
    for (size_t i = is_complete ? count - 1 : 0; i < count; i++) {
        if (isfinite(bins[i]) && !(has_zero_dropouts && bins[i] == 0)) {
            filler->last_value = bins[i];
            filler->gap_length = 0;
            continue;
        }
        bins[i] = filler->last_value;
        if (++filler->gap_length > MAX_UNLISTED_GAP_LENGTH && filler->gaps)
            DC_TRY(list_gap(filler, first_bin + i, err));
    }
    return DECREST_OK;
}

/* Appends one prefix sum per `decimation_factor` bins after *last_sum, and returns the new last
 * sum. *carry is the sum of the `carry_count` bins of an incomplete sample, and is updated. */
static double *accumulate_bins(const float *bins, size_t count, size_t decimation_factor,
                               double sign, size_t carry_count, double *carry, double *last_sum)
{
    const float *end = bins + count;
    double bin_sum = *carry, total = *last_sum, scale = sign / (double)decimation_factor;
    size_t required_count = decimation_factor - carry_count;
    while (required_count <= (size_t)(end - bins)) {
#pragma GCC unroll 4
        for (size_t i = 0; i < required_count; i++)
            bin_sum += bins[i];
        bins += required_count;
        total += bin_sum * scale;
        *++last_sum = total;
        required_count = decimation_factor;
        bin_sum = 0;
    }
    while (bins < end)
        bin_sum += *bins++;
    *carry = bin_sum;
    return last_sum;
}

decrest_status dc_signal_read(dc_pool *pool, dc_signal signal, dc_interval range,
                              size_t decimation_factor, dc_prefix_sums *waveform,
                              dc_interval_list *gaps, decrest_error *err)
{
    const dc_capture *capture = signal.capture;
    double bin_width_s = capture->bin_width_s, factor = (double)decimation_factor;
    double first_bin =
        fmax(0, fmin(floor(range.start_s / bin_width_s), (double)capture->bin_count - factor));
    double end_bin = fmin(ceil(range.end_s / bin_width_s), (double)capture->bin_count);
    size_t count = (size_t)fmax(1, (end_bin - first_bin) / factor);
    *waveform = (dc_prefix_sums){
        .count = count, .start_s = first_bin * bin_width_s, .step_s = bin_width_s * factor};
    DC_CHECK_ALLOC(waveform->sums = DC_NEW(pool, double, count + 1));

    /* The mean voltage is unknown, so a first block without a voltage makes all sums NAN. */
    gap_filler filler = {
        .pool = pool,
        .signal = signal,
        .gaps = gaps,
        .sample_period_s = waveform->step_s,
        .last_value = signal.channel == DC_CHANNEL_SIGNAL ? (float)capture->raw.mean : NAN,
    };
    float block[BLOCK_BIN_COUNT];
    double *last_sum = waveform->sums, carry = 0;
    size_t bin_count = count * decimation_factor;
    for (size_t offset = 0; offset < bin_count; offset += BLOCK_BIN_COUNT) {
        size_t size = bin_count - offset < BLOCK_BIN_COUNT ? bin_count - offset : BLOCK_BIN_COUNT;
        size_t bin_index = (size_t)first_bin + offset;
        DC_TRY(dc_capture_read_bins(capture, signal.channel, (int64_t)bin_index, size, block, err));
        DC_TRY(fill_gaps(&filler, bin_index, block, size, err));
        last_sum = accumulate_bins(block, size, decimation_factor, signal.is_inverted ? -1 : 1,
                                   offset % decimation_factor, &carry, last_sum);
    }
    return DECREST_OK;
}
