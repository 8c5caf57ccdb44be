/* The outline is the min/max envelope of a signal, in time bins of width step_s. */
#include <decrest/outline.h>

#include <math.h>

static void merge_adjacent_bins(decrest_outline *outline)
{
    for (size_t i = 0; i < outline->count; i += 2) {
        size_t next_index = i + 1 < outline->count ? i + 1 : i;
        outline->low[i / 2] = fminf(outline->low[i], outline->low[next_index]);
        outline->high[i / 2] = fmaxf(outline->high[i], outline->high[next_index]);
    }
    outline->count = (outline->count + 1) / 2;
    outline->step_s *= 2;
}

void decrest_outline_add(decrest_outline *outline, double time_s, float value)
{
    if (isnan(value) || !(time_s >= 0 && time_s < INFINITY && outline->step_s > 0))
        return;
    while (time_s / outline->step_s >= (double)DECREST_OUTLINE_STEPS)
        merge_adjacent_bins(outline);
    size_t i = (uint32_t)(time_s / outline->step_s);
    for (; outline->count <= i; outline->count++)
        outline->low[outline->count] = outline->high[outline->count] = NAN;
    /* The negated comparisons also replace the NAN of an empty bin. */
    if (!(outline->low[i] <= value))
        outline->low[i] = value;
    if (!(outline->high[i] >= value))
        outline->high[i] = value;
}
