/* The min/max envelope of a time series, in constant memory. Decimation never loses a peak, even
 * one of a single sample. In the library decrest-tools. */
#ifndef DECREST_OUTLINE_H
#define DECREST_OUTLINE_H

#include <decrest/base.h>

enum { DECREST_OUTLINE_STEPS = 1 << 15 };

/* A min/max envelope. To initialize it, zero it and set `step_s` to the finest resolution. */
typedef struct {
    double step_s; /* the bin width; doubles whenever a time falls beyond the last bin */
    size_t count;  /* the number of bins in use */

    /* The minimum and maximum from i * step_s to (i + 1) * step_s. NAN in an empty bin. */
    float low[DECREST_OUTLINE_STEPS], high[DECREST_OUTLINE_STEPS];
} decrest_outline;

/**
 * @brief Add a sample to an envelope. Samples may arrive in any order.
 * @param outline The envelope, which the caller owns.
 * @param time_s The sample's time. The sample is ignored if this is negative or not finite.
 * @param value The sample's value. The sample is ignored if this is NAN.
 * @note Not thread-safe for the same `outline`.
 */
DECREST_API void decrest_outline_add(decrest_outline *outline, double time_s, float value);

#endif
