#include "power/overview.h"

#include "base/options.h"
#include "power/statistics.h"

enum { SUBSAMPLE_COUNT = 4096, MAX_SMOOTHING_WIDTH = 64, MIN_DROPOUT_LENGTH = 3 };

static const double target_sample_count = 1 << 18, max_sample_count = 1 << 21;
static const double max_step_s = 0.25e-3;
static const double max_dropout_fraction = 0.1; /* of the samples */

/* Stores SUBSAMPLE_COUNT means of `width` samples, from positions across the waveform shifted by
 * `offset`. The positions follow the golden-ratio sequence, which aliases with no period. */
static void subsample_waveform(const dc_prefix_sums *waveform, size_t width, size_t offset,
                               float *values)
{
    double fraction = 0, max_index = (double)(waveform->count - width - 1);
    for (size_t i = 0; i < SUBSAMPLE_COUNT; i++) {
        const double *sum = &waveform->sums[(size_t)(fraction * max_index) + offset];
        values[i] = (float)((sum[width] - sum[0]) / (double)width);
        fraction += 0.6180339887498949;
        fraction -= fraction >= 1;
    }
}

/* The standard deviation of one sample, from the median absolute difference of adjacent samples.
 * Only the 10% of pairs with the lowest level count, because short layers resemble noise. */
static double estimate_noise(const dc_prefix_sums *waveform)
{
    float values[SUBSAMPLE_COUNT], next_values[SUBSAMPLE_COUNT], scratch[SUBSAMPLE_COUNT];
    subsample_waveform(waveform, 1, 0, values);
    subsample_waveform(waveform, 1, 1, next_values);
    for (size_t i = 0; i < SUBSAMPLE_COUNT; i++)
        scratch[i] = values[i] + next_values[i];
    float max_pair_sum = dc_select_quantile(scratch, SUBSAMPLE_COUNT, 0.1);
    size_t count = 0;
    for (size_t i = 0; i < SUBSAMPLE_COUNT; i++)
        if (!(values[i] + next_values[i] > max_pair_sum))
            scratch[count++] = fabsf(next_values[i] - values[i]);
    return 1.05 * dc_select_quantile(scratch, count, 0.5);
}

size_t dc_overview_get_smoothing_width(const dc_overview *overview, double step)
{
    double attenuation = 5 * overview->noise / step;
    double max_width = fmin(MAX_SMOOTHING_WIDTH, (double)overview->waveform.count / 8);
    return overview->noise > 0 ? (size_t)fmax(1, fmin(ceil(attenuation * attenuation), max_width))
                               : 1;
}

/* Sets the baseline and the amplitude from means of `width` samples. The amplitude is a
 * contraharmonic mean, which stays accurate when the activity is sparse. */
static void estimate_levels(dc_overview *overview, size_t width)
{
    float values[SUBSAMPLE_COUNT];
    subsample_waveform(&overview->waveform, width, 0, values);
    overview->baseline = dc_select_quantile(values, SUBSAMPLE_COUNT, 0.005) +
                         2 * overview->noise / sqrt((double)width);
    double max_value = dc_select_quantile(values, SUBSAMPLE_COUNT, 0.999);
    double sum = 0, sum_of_squares = 0;
    for (size_t i = 0; i < SUBSAMPLE_COUNT; i++) {
        double amplitude = fmax(0, fmin(values[i], max_value) - overview->baseline);
        sum += amplitude;
        sum_of_squares += amplitude * amplitude;
    }
    overview->amplitude = sum > 0 ? sum_of_squares / sum : 0;
}

static decrest_status read_waveform(dc_pool *pool, dc_overview *overview, decrest_error *err)
{
    const dc_capture *capture = overview->signal.capture;
    double decimation_factor = fmax(round(dc_get_sample_period_s(capture) / capture->bin_width_s),
                                    fmin(ceil((double)capture->bin_count / target_sample_count),
                                         floor(max_step_s / capture->bin_width_s)));
    dc_interval range = {0, decimation_factor * max_sample_count * capture->bin_width_s};
    overview->gaps.count = 0;
    DC_TRY(dc_signal_read(pool, overview->signal, range, (size_t)decimation_factor,
                          &overview->waveform, &overview->gaps, err));
    overview->noise = estimate_noise(&overview->waveform);
    estimate_levels(overview, 1);
    estimate_levels(overview, dc_overview_get_smoothing_width(overview, overview->amplitude / 10));
    return DECREST_OK;
}

/* The runs of consecutive samples that lie within a range of values. Lengths are in samples. */
typedef struct {
    size_t first_length, last_length; /* of the runs at the waveform's ends, or 0 */
    size_t max_inner_length, total_length;
} sample_runs;

static sample_runs measure_runs(const dc_prefix_sums *waveform, double low, double high)
{
    sample_runs runs = {0};
    for (size_t i = 0; i < waveform->count; i++) {
        double sample = dc_prefix_sums_get_sample(waveform, i);
        if (sample >= low && sample <= high) {
            runs.last_length++;
            runs.total_length++;
            continue;
        }
        if (runs.last_length == i)
            runs.first_length = i;
        else if (runs.last_length > runs.max_inner_length)
            runs.max_inner_length = runs.last_length;
        runs.last_length = 0;
    }
    return runs;
}

static double get_max_length(sample_runs runs)
{
    return fmax((double)runs.max_inner_length,
                fmax((double)runs.first_length, (double)runs.last_length));
}

/* Some loggers write 0 for a lost sample. Such runs are rare, and lie below a nonzero level that
 * lasts longer than any of them: the true baseline. */
static bool has_zero_dropouts(const dc_prefix_sums *waveform)
{
    sample_runs zeros = measure_runs(waveform, 0, 0);
    if (zeros.max_inner_length < MIN_DROPOUT_LENGTH ||
        (double)zeros.total_length > max_dropout_fraction * (double)waveform->count)
        return false;
    float values[SUBSAMPLE_COUNT];
    subsample_waveform(waveform, 1, 0, values);
    double zero_fraction = (double)zeros.total_length / (double)waveform->count;
    double low = dc_select_quantile(values, SUBSAMPLE_COUNT, zero_fraction + 0.02);
    double range = dc_select_quantile(values, SUBSAMPLE_COUNT, 0.99) - low;
    return low > 0 && get_max_length(measure_runs(waveform, low / 8, low + range / 5)) >
                          3 * get_max_length(zeros);
}

/* The capture reader makes the mean positive. If a charger offsets the battery's current, that can
 * turn the load upside down: the idle level, where a capture starts and ends, is then the highest
 * level. */
static bool is_inverted(const dc_overview *overview)
{
    if (!overview->signal.capture->is_negated && overview->baseline > -overview->amplitude / 10)
        return false;
    float values[SUBSAMPLE_COUNT];
    subsample_waveform(&overview->waveform, 1, 0, values);
    double top = dc_select_quantile(values, SUBSAMPLE_COUNT, 0.99);
    double tolerance = (top - overview->baseline) / 5 + 6 * overview->noise;
    sample_runs top_runs = measure_runs(&overview->waveform, top - tolerance, INFINITY);
    sample_runs bottom_runs =
        measure_runs(&overview->waveform, -INFINITY, overview->baseline + tolerance);
    return top_runs.first_length && top_runs.last_length &&
           get_max_length(top_runs) > 2 * get_max_length(bottom_runs);
}

decrest_status dc_overview_read(dc_pool *pool, const dc_capture *capture, dc_warnings *warnings,
                                dc_overview *overview, decrest_error *err)
{
    *overview = (dc_overview){.signal = {.capture = capture, .channel = DC_CHANNEL_SIGNAL}};
    DC_TRY(read_waveform(pool, overview, err));
    double end_s = dc_prefix_sums_get_end_s(&overview->waveform);
    if ((double)capture->bin_count * capture->bin_width_s > end_s + overview->waveform.step_s)
        DC_WARN(warnings,
                "Only the first %.0f s were searched for inferences; set %s to select another "
                "range.",
                end_s, DC_OPTION(from_s));
    if (has_zero_dropouts(&overview->waveform)) {
        overview->signal.has_zero_dropouts = true;
        DC_WARN(warnings, "Runs of samples are exactly 0, below the idle level. The inferences are "
                          "measured as if those samples were missing.");
        DC_TRY(read_waveform(pool, overview, err));
    }
    if (is_inverted(overview)) {
        overview->signal.is_inverted = true;
        DC_WARN(warnings, "The signal falls under load, as the current into a charging battery "
                          "does. The inferences are measured as that fall.");
        DC_TRY(read_waveform(pool, overview, err));
    }
    return DECREST_OK;
}
