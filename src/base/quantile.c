#include "base/quantile.h"

#include "base/number.h"

#include <math.h>
#include <stdlib.h>

size_t dc_get_quantile_index(size_t count, double fraction, dc_quantile_method method)
{
    if (method == DC_QUANTILE_INVERTED_CDF)
        return (size_t)fmax(ceil(fraction * (double)count) - 1, 0);
    return (size_t)(fraction * (double)(count - 1) + (method == DC_QUANTILE_NEAREST ? 0.5 : 0));
}

static int compare_doubles(const void *a, const void *b)
{
    return dc_compare_values(*(const double *)a, *(const double *)b);
}

void dc_sort_doubles(double *values, size_t count)
{
    if (count)
        qsort(values, count, sizeof *values, compare_doubles);
}
