#include "power/profile.h"

#include "base/number.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    size_t first, last;
} profile_index_range;

static size_t clamp_index(double index, size_t low, size_t high)
{
    return (size_t)fmin(fmax(index, (double)low), (double)high);
}

/* A time on the boundary between two values, within rounding error, excludes the outer value. */
static profile_index_range get_overlapping_range(const decrest_profile *profile, double start_s,
                                                 double end_s)
{
    const double epsilon = 1e-6;
    size_t last = profile->count - 1;
    size_t first = clamp_index(start_s / profile->step_s + epsilon, 0, last);
    return (profile_index_range){first,
                                 clamp_index(end_s / profile->step_s - epsilon, first, last)};
}

static size_t find_peak_index(const decrest_profile *profile, profile_index_range range)
{
    size_t peak_index = range.first;
    for (size_t i = range.first; i <= range.last; i++)
        if (profile->values[i] > profile->values[peak_index])
            peak_index = i;
    return peak_index;
}

double dc_profile_compute_peak(const decrest_profile *profile, double start_s, double end_s)
{
    return profile
        ->values[find_peak_index(profile, get_overlapping_range(profile, start_s, end_s))];
}

double dc_profile_compute_mean(const decrest_profile *profile, double start_s, double end_s)
{
    profile_index_range range = get_overlapping_range(profile, start_s, end_s);
    double sum = 0;
    for (size_t i = range.first; i <= range.last; i++)
        sum += profile->values[i];
    return sum / (double)(range.last - range.first + 1);
}

static int compare_layer_starts(const void *left, const void *right)
{
    const decrest_layer *a = left, *b = right;
    int order = dc_compare_values(a->start_s, b->start_s);
    return order ? order : dc_compare_values(a->node, b->node);
}

void dc_profile_compute_metrics(decrest_profile *profile, decrest_layer *layers, size_t layer_count)
{
    size_t peak_index = find_peak_index(profile, (profile_index_range){0, profile->count - 1});
    profile->latency_s = (double)profile->count * profile->step_s;
    profile->mean = dc_profile_compute_mean(profile, 0, profile->latency_s);
    profile->peak = profile->values[peak_index];
    profile->peak_at_s = ((double)peak_index + 0.5) * profile->step_s;
    profile->papr = profile->mean > 0 ? profile->peak / profile->mean : NAN;

    if (layer_count)
        qsort(layers, layer_count, sizeof *layers, compare_layer_starts);
    for (size_t i = 0; i < layer_count; i++) {
        if (layers[i].last_node < layers[i].node)
            layers[i].last_node = layers[i].node;
        layers[i].mean = dc_profile_compute_mean(profile, layers[i].start_s, layers[i].end_s);
        layers[i].peak = dc_profile_compute_peak(profile, layers[i].start_s, layers[i].end_s);
    }
    profile->layers = layers;
    profile->layer_count = layer_count;
}
