/* Fits a piecewise-constant model, with one level per layer, to the waveform. A grid search finds
 * the offset with the lowest residual sum of squares (RSS). A model with many layers fits any
 * waveform, so the confidence comes from a permutation test against shuffled layers. */
#include "power/align.h"

#include "base/random.h"
#include "power/statistics.h"

#include <math.h>

enum { BOUNDARY_BIN_COUNT = 256, SHUFFLE_COUNT = 32, FINE_STEP_COUNT = 8, RANK_COUNT = 256 };

static const double coarse_step_count = 256; /* of the grid search, per inference */
static const double max_lag_fraction = 0.05; /* of an inference whose start is known */

typedef struct {
    double fractions[BOUNDARY_BIN_COUNT + 2]; /* of the run, ascending from 0 to 1 */
    size_t count;
} layer_boundaries;

/* The waveform to fit. Positions and lengths are in samples. The inference's mean is subtracted
 * from the samples. */
typedef struct {
    dc_prefix_sums samples, squares;
    float *edge_ranks;    /* per sample: the percentile rank of its edge strength, from 0 to 1 */
    double start, length; /* of the inference */
    double padding; /* by which the RSS extends beyond each end of the inference; may be < 0 */
    bool is_periodic;
} alignment_signal;

typedef struct {
    double start, length, rss;
} alignment_candidate;

/* Merges the boundaries that fall in one bin, which bounds the cost of the search. */
static layer_boundaries collect_boundaries(const dc_layer_timeline *timeline)
{
    double bins[BOUNDARY_BIN_COUNT + 1] = {0};
    for (size_t i = 0; i < 2 * timeline->layer_count; i++) {
        double fraction = i % 2 ? timeline->layers[i / 2].end_s : timeline->layers[i / 2].start_s;
        bins[(size_t)(fraction * (double)BOUNDARY_BIN_COUNT + 0.5)] = fraction;
    }
    const double min_spacing = 0.25 / (double)BOUNDARY_BIN_COUNT;
    layer_boundaries boundaries = {.count = 1};
    for (size_t i = 1; i < BOUNDARY_BIN_COUNT; i++)
        if (bins[i] > boundaries.fractions[boundaries.count - 1] + min_spacing)
            boundaries.fractions[boundaries.count++] = bins[i];
    boundaries.fractions[boundaries.count++] = 1;
    return boundaries;
}

/* A Fisher-Yates shuffle of the layer durations. Each is also scaled by up to 30%, because equal
 * durations would give the same boundaries in any order. */
static layer_boundaries shuffle_layers(const layer_boundaries *boundaries, dc_random *random)
{
    layer_boundaries shuffled_boundaries = {.count = boundaries->count};
    double *fractions = shuffled_boundaries.fractions;
    for (uint32_t i = 1; i < boundaries->count; i++) {
        uint32_t j = 1 + dc_random_below(random, i);
        fractions[i] = fractions[j];
        fractions[j] = (boundaries->fractions[i] - boundaries->fractions[i - 1]) *
                       (0.7 + 0.6 * dc_random_uniform(random));
    }
    for (size_t i = 1; i < shuffled_boundaries.count; i++)
        fractions[i] += fractions[i - 1];
    for (size_t i = 1; i < shuffled_boundaries.count; i++)
        fractions[i] /= fractions[shuffled_boundaries.count - 1];
    return shuffled_boundaries;
}

/* Computes the RSS of the layers when they cover `length` samples from `start`. */
static alignment_candidate evaluate_candidate(const alignment_signal *signal,
                                              const layer_boundaries *boundaries, double start,
                                              double length)
{
    double position = signal->is_periodic ? start : signal->start - signal->padding;
    double end = position + signal->length + (signal->is_periodic ? 0 : 2 * signal->padding);
    double rss = dc_prefix_sums_interpolate(&signal->squares, end) -
                 dc_prefix_sums_interpolate(&signal->squares, position);
    double previous_sum = dc_prefix_sums_interpolate(&signal->samples, position);
    for (size_t i = 0; i <= boundaries->count && position < end; i++) {
        double boundary = i < boundaries->count ? start + boundaries->fractions[i] * length : end;
        boundary = boundary < end ? boundary : end;
        if (boundary < position + 1e-6)
            continue;
        double sum = dc_prefix_sums_interpolate(&signal->samples, boundary);
        rss -= (sum - previous_sum) * (sum - previous_sum) / (boundary - position);
        previous_sum = sum;
        position = boundary;
    }
    return (alignment_candidate){.start = start, .length = length, .rss = rss};
}

/* Returns the best start within `radius` of center.start, with `step_count` steps on each side. */
static alignment_candidate search_grid(const alignment_signal *signal,
                                       const layer_boundaries *boundaries,
                                       alignment_candidate center, double radius, int step_count)
{
    alignment_candidate best_candidate =
        evaluate_candidate(signal, boundaries, center.start, center.length);
    for (int i = -step_count; i <= step_count; i++) {
        alignment_candidate candidate = evaluate_candidate(
            signal, boundaries, center.start + radius * i / step_count, center.length);
        if (candidate.rss < best_candidate.rss)
            best_candidate = candidate;
    }
    return best_candidate;
}

static alignment_candidate search_coarse_to_fine(const alignment_signal *signal,
                                                 const layer_boundaries *boundaries,
                                                 alignment_candidate center, double radius)
{
    int step_count = (int)ceil(coarse_step_count * radius / signal->length);
    alignment_candidate coarse_candidate =
        search_grid(signal, boundaries, center, radius, step_count);
    return search_grid(signal, boundaries, coarse_candidate, radius / step_count, FINE_STEP_COUNT);
}

static double get_search_radius(const alignment_signal *signal)
{
    return signal->length * (signal->is_periodic ? 0.5 : max_lag_fraction);
}

/* The mean cubed edge rank at the boundaries. It weights all boundaries equally, whereas the
 * largest edges dominate the RSS. */
static float compute_edge_score(const alignment_signal *signal, const layer_boundaries *boundaries,
                                alignment_candidate candidate)
{
    double sum = 0;
    for (size_t i = 1; i + 1 < boundaries->count; i++) {
        double position =
            candidate.start + boundaries->fractions[i] * candidate.length - signal->start + 0.5;
        size_t index = (size_t)(position + 2 * signal->length) % (size_t)signal->length;
        double rank = signal->edge_ranks[index];
        sum += rank * rank * rank;
    }
    return (float)(sum / (double)boundaries->count);
}

static double compute_z_score(const float differences[SHUFFLE_COUNT], double min_deviation)
{
    dc_moments moments = dc_compute_moments(differences, SHUFFLE_COUNT);
    return moments.mean / hypot(moments.deviation, min_deviation);
}

/* The permutation test. Each shuffle has its own search for an offset, as the real layers had. The
 * ends of the inference are excluded, because they fit every shuffle equally. */
static double compute_confidence(alignment_signal signal, const layer_boundaries *boundaries,
                                 alignment_candidate best_candidate)
{
    signal.padding = -fmax(2, 0.01 * signal.length);
    double coarse_step = signal.length / coarse_step_count;
    double radius = signal.is_periodic ? get_search_radius(&signal) : coarse_step;
    double start = best_candidate.start, length = best_candidate.length;
    double min_rss = 1e-6 * evaluate_candidate(&signal, &(layer_boundaries){0}, start, length).rss;
    alignment_candidate actual_candidate =
        search_grid(&signal, boundaries, best_candidate, coarse_step, FINE_STEP_COUNT);
    best_candidate.start = signal.is_periodic ? signal.start : best_candidate.start;

    dc_random random = {0};
    float log_rss_ratios[SHUFFLE_COUNT], score_differences[SHUFFLE_COUNT];
    for (size_t i = 0; i < SHUFFLE_COUNT; i++) {
        layer_boundaries shuffled_boundaries = shuffle_layers(boundaries, &random);
        alignment_candidate shuffled_candidate =
            search_coarse_to_fine(&signal, &shuffled_boundaries, best_candidate, radius);
        log_rss_ratios[i] =
            (float)log((shuffled_candidate.rss + min_rss) / (actual_candidate.rss + min_rss));
        score_differences[i] =
            compute_edge_score(&signal, boundaries, actual_candidate) -
            compute_edge_score(&signal, &shuffled_boundaries, shuffled_candidate);
    }
    double z_score =
        (compute_z_score(log_rss_ratios, 0.05) + compute_z_score(score_differences, 0.01)) / 2;
    return z_score > 0 ? erf(z_score / sqrt(2)) : 0;
}

/* Whether another phase of a periodic signal has an RSS within 20% of best_candidate.rss. */
static bool has_second_minimum(const alignment_signal *signal, const layer_boundaries *boundaries,
                               alignment_candidate best_candidate)
{
    double min_distance = fmax(0.03 * signal->length, 2);
    double radius = (signal->length / 2 - min_distance) / 2;
    for (int side = -1; signal->is_periodic && radius > 0 && side <= 1; side += 2) {
        alignment_candidate center = {.start =
                                          best_candidate.start + side * (min_distance + radius),
                                      .length = best_candidate.length};
        if (search_coarse_to_fine(signal, boundaries, center, radius).rss <
            1.2 * best_candidate.rss)
            return true;
    }
    return false;
}

/* The absolute difference between the sums of short windows after and before `position`, which is
 * relative to the start of the inference. */
static float compute_edge_strength(const alignment_signal *signal, double position)
{
    double width = fmax(1, signal->length / 128);
    if (!signal->is_periodic && (position < width || position > signal->length - width))
        return 0;
    position += signal->start;
    return (float)fabs(dc_prefix_sums_interpolate(&signal->samples, position + width) +
                       dc_prefix_sums_interpolate(&signal->samples, position - width) -
                       2 * dc_prefix_sums_interpolate(&signal->samples, position));
}

static decrest_status rank_edges(dc_pool *pool, alignment_signal *signal, decrest_error *err)
{
    float reference_strengths[RANK_COUNT];
    for (size_t i = 0; i < RANK_COUNT; i++)
        reference_strengths[i] =
            compute_edge_strength(signal, signal->length * (double)i / (double)RANK_COUNT);
    DC_CHECK_ALLOC(signal->edge_ranks = DC_NEW(pool, float, (size_t)signal->length));
    for (size_t index = 0; index < (size_t)signal->length; index++) {
        float strength = compute_edge_strength(signal, (double)index);
        int weaker_count = 0;
        for (size_t i = 0; i < RANK_COUNT; i++)
            weaker_count += reference_strengths[i] < strength;
        signal->edge_ranks[index] = (float)weaker_count / (float)RANK_COUNT;
    }
    return DECREST_OK;
}

/* Resamples the inference into *signal. A periodic one is repeated four times, and the search is
 * centered on the second copy, so that every phase is within bounds. */
static decrest_status prepare_signal(dc_pool *pool, const dc_prefix_sums *waveform,
                                     dc_interval inference, alignment_signal *signal,
                                     decrest_error *err)
{
    size_t length = (size_t)fmax(1, round(dc_get_duration(inference) / waveform->step_s));
    size_t padding = signal->is_periodic ? 0 : length / 10, padded_length = length + 2 * padding;
    size_t count = signal->is_periodic ? 4 * length : padded_length;
    double padding_s = dc_get_duration(inference) * (double)padding / (double)length;
    dc_interval padded_range = {inference.start_s - padding_s, inference.end_s + padding_s};
    float mean = (float)dc_prefix_sums_get_mean(waveform, inference.start_s, inference.end_s);
    float *samples;
    DC_CHECK_ALLOC(samples = DC_NEW(pool, float, count));
    dc_prefix_sums_resample(waveform, padded_range, 0, padded_length, samples);
    for (size_t i = 0; i < count; i++)
        samples[i] = i < padded_length ? samples[i] - mean : samples[i - length];

    /* A running minimum removes adjacent inferences from the padding. */
    for (size_t i = 1; i < padding; i++) {
        size_t left = padding - 1 - i, right = padding + length + i;
        samples[left] = fminf(samples[left], samples[left + 1]);
        samples[right] = fminf(samples[right], samples[right - 1]);
    }
    DC_TRY(dc_prefix_sums_create(pool, samples, count, inference, &signal->samples, err));
    for (size_t i = 0; i < count; i++)
        samples[i] *= samples[i];
    signal->start = (double)(signal->is_periodic ? length : padding);
    signal->length = (double)length;
    signal->padding = (double)padding;
    return dc_prefix_sums_create(pool, samples, count, inference, &signal->squares, err);
}

decrest_status dc_layer_timeline_align(dc_pool *pool, const dc_layer_timeline *timeline,
                                       const dc_prefix_sums *waveform, dc_interval inference,
                                       bool is_periodic, dc_layer_alignment *alignment,
                                       decrest_error *err)
{
    alignment_signal signal = {.is_periodic = is_periodic};
    DC_TRY(prepare_signal(pool, waveform, inference, &signal, err));
    DC_TRY(rank_edges(pool, &signal, err));
    layer_boundaries boundaries = collect_boundaries(timeline);

    /* The layers are either scaled to fill the inference, or keep their duration in the file. */
    double step_s = dc_get_duration(inference) / signal.length, radius = get_search_radius(&signal);
    double run_length = timeline->duration_s / step_s;
    alignment_candidate best_candidate = {.start = signal.start, .length = signal.length};
    best_candidate = search_coarse_to_fine(&signal, &boundaries, best_candidate, radius);
    if (run_length >= (is_periodic ? 0.2 : 0.9) * signal.length &&
        run_length <= (is_periodic ? 1 : 1.1) * signal.length) {
        alignment_candidate unscaled_candidate = {
            .start = signal.start + (is_periodic ? 0 : (signal.length - run_length) / 2),
            .length = run_length};
        unscaled_candidate =
            search_coarse_to_fine(&signal, &boundaries, unscaled_candidate, radius);
        best_candidate =
            unscaled_candidate.rss < best_candidate.rss ? unscaled_candidate : best_candidate;
    }
    double start_s = inference.start_s + (best_candidate.start - signal.start) * step_s;
    *alignment = (dc_layer_alignment){
        .run = {start_s, start_s + best_candidate.length * step_s},
        .confidence = compute_confidence(signal, &boundaries, best_candidate),
        .is_ambiguous = has_second_minimum(&signal, &boundaries, best_candidate),
    };
    return DECREST_OK;
}
