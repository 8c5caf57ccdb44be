#include "model/tensor_error.h"

#include <math.h>

static const double MAX_FLOAT16 = 65504;

/* Slices are binned by the binary exponent of their RMS. A gap is a run of empty bins. */
enum { BIN_COUNT = 96, UNIT_BIN = 64, MIN_GAP_BINS = 3 };

/* In a tensor with one scale, n values lie below a gap of g bins with a probability of about
 * 2^(-n * g). Such values have the same absolute rounding error as the large ones, so a group needs
 * this many bits of evidence, n * g. */
enum { MIN_EVIDENCE_BITS = 6 };

/* Rounding gives a probability near 0, or an almost inactive channel, a large relative error that
 * no application notices. So each difference in a minor group is reduced by a resolution, and the
 * group's norm has a lower bound. All three are absolute, but are scaled down for a tensor whose
 * values are all below 1. */
static const double FLOAT_RESOLUTION = 1.0 / 256, QUANTIZED_RESOLUTION = 1.0 / 16;
static const double MIN_GROUP_NORM = 2;

/* A tensor holds probabilities if none is negative, and its maximum is in this range. Differences
 * within FLOAT_RESOLUTION then count with this factor in minor_output_error. */
static const double MIN_TOP_PROBABILITY = 1.0 / 64, MAX_TOP_PROBABILITY = 1;
static const double UNRESOLVED_ERROR_FACTOR = 0.2;

typedef struct {
    const dc_type *type;
    const void *expected, *actual;
    size_t count;
    double resolution, min_norm;
} tensor_pair;

typedef struct {
    double squares, error_squares, nonzero_count;
} group_sums;

static inline double load_value(const tensor_pair *pair, const void *data, size_t index)
{
    return pair->type->element == DC_FLOAT32 ? ((const float *)data)[index]
                                             : dc_element_load(pair->type->element, data, index);
}

static void add_sums(group_sums *total, const group_sums *part)
{
    total->squares += part->squares;
    total->error_squares += part->error_squares;
    total->nonzero_count += part->nonzero_count;
}

/* The slice has `length` consecutive elements at `start`, and again every `stride` elements. */
static group_sums sum_slice(const tensor_pair *pair, size_t start, size_t length, size_t stride)
{
    group_sums sums = {0};
    for (; start < pair->count; start += stride) {
        for (size_t i = start; i < start + length; i++) {
            double value = load_value(pair, pair->expected, i);
            if (!isfinite(value))
                continue;
            double excess = fabs(load_value(pair, pair->actual, i) - value) - pair->resolution;
            sums.error_squares += excess > 0 ? excess * excess : 0;
            sums.squares += value * value;
            sums.nonzero_count += value != 0;
        }
    }
    return sums;
}

static double compute_group_error(const tensor_pair *pair, const group_sums *group, int gap_bins)
{
    if (gap_bins < MIN_GAP_BINS || group->nonzero_count * gap_bins < (double)MIN_EVIDENCE_BITS)
        return 0;
    return sqrt(group->error_squares) / fmax(sqrt(group->squares), pair->min_norm);
}

/* The largest error of a minor group along the axis with `size` slices of `length` elements. */
static double compute_axis_error(const tensor_pair *pair, size_t size, size_t length)
{
    group_sums bins[BIN_COUNT] = {0}, group = {0};
    double slice_element_count = (double)pair->count / (double)size, error = 0;
    for (size_t i = 0; i < size; i++) {
        group_sums slice = sum_slice(pair, i * length, length, size * length);
        if (!(slice.squares > 0))
            continue;
        double bin = logb(sqrt(slice.squares / slice_element_count)) + (double)UNIT_BIN;
        add_sums(&bins[(size_t)fmin(fmax(bin, 0), BIN_COUNT - 1)], &slice);
    }
    for (int bin = 0, gap_bins = 0; bin < BIN_COUNT; bin++, gap_bins++) {
        if (!(bins[bin].squares > 0))
            continue;
        error = fmax(error, compute_group_error(pair, &group, gap_bins));
        add_sums(&group, &bins[bin]);
        gap_bins = -1;
    }
    return error;
}

static double compute_minor_group_error(const tensor_pair *pair)
{
    double error = 0;
    size_t length = pair->count;
    for (uint32_t axis = 0; axis < pair->type->rank; axis++) {
        size_t size = (size_t)pair->type->dims[axis];
        length /= size;
        if (size > 1)
            error = fmax(error, compute_axis_error(pair, size, length));
    }
    return error;
}

dc_tensor_error dc_tensor_error_compute(const dc_type *type, const void *expected,
                                        const void *actual, bool is_quantized)
{
    tensor_pair pair = {.type = type,
                        .expected = expected,
                        .actual = actual,
                        .count = dc_type_count_elements(type)};
    double squares = 0, error_squares = 0, max_magnitude = 0;
    bool has_negative = false;
    for (size_t i = 0; i < pair.count; i++) {
        double value = load_value(&pair, expected, i), actual_value = load_value(&pair, actual, i);
        if (isnan(value))
            return (dc_tensor_error){.has_nan = true};
        if (isinf(value)) { /* a float16 unit may saturate instead */
            error_squares += (value > 0 ? actual_value : -actual_value) >= MAX_FLOAT16 ? 0 : NAN;
            continue;
        }
        has_negative |= value < 0;
        squares += value * value;
        error_squares += (actual_value - value) * (actual_value - value);
        max_magnitude = fabs(value) > max_magnitude ? fabs(value) : max_magnitude;
    }
    dc_tensor_error result = {.has_signal = squares > 0};
    result.rms = result.has_signal ? sqrt(squares / (double)pair.count) : 0;
    if (error_squares == 0)
        return result;
    result.error = sqrt(error_squares / (result.has_signal ? squares : (double)pair.count));
    double scale = fmin(max_magnitude, 1);
    pair.resolution = scale * (is_quantized ? QUANTIZED_RESOLUTION : FLOAT_RESOLUTION);
    pair.min_norm = scale * MIN_GROUP_NORM;
    result.minor_output_error = result.error = isnan(result.error) ? INFINITY : result.error;
    if (isinf(result.error) || !result.has_signal || !dc_element_is_float(type->element))
        return result;

    double group_error = compute_minor_group_error(&pair);
    if (!has_negative && max_magnitude >= MIN_TOP_PROBABILITY &&
        max_magnitude <= MAX_TOP_PROBABILITY) {
        pair.resolution = FLOAT_RESOLUTION;
        double resolved_squares = sum_slice(&pair, 0, pair.count, pair.count).error_squares;
        result.minor_output_error =
            fmax(sqrt(resolved_squares / squares), UNRESOLVED_ERROR_FACTOR * result.error);
    }
    result.error = fmax(result.error, group_error);
    result.minor_output_error = fmax(result.minor_output_error, group_error);
    return result;
}
