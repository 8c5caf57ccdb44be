/* The load profile: the NPU's current during one inference, before the supply's first-order
 * low-pass filter. These pure functions predict the peak of the filter's output, the filtered
 * current, when pauses (intervals in which the NPU nearly idles) are added at insertion points
 * between its ops. */
#ifndef DC_SPLIT_LOAD_PROFILE_H
#define DC_SPLIT_LOAD_PROFILE_H

#include "onnx/barriers.h"

#include <decrest/profile.h>

enum { DC_MAX_WAVEFORMS = 6 };

/* The index of the device's unscaled parameters among the parameter sets, waveforms and peaks. */
enum { DC_NOMINAL_SET_INDEX = 0 };

/* The load under one set of device parameters, in amperes, or in watts for a recording of power. */
typedef struct {
    double *currents;       /* by sample */
    double pause_current;   /* during a pause */
    double time_constant_s; /* the filter's time constant */
    double gain;            /* the filter's coefficient: 1 - exp(-step_s / time_constant_s) */
} dc_waveform;

typedef struct {
    size_t sample_count;
    double step_s;                           /* the sample period */
    dc_waveform waveforms[DC_MAX_WAVEFORMS]; /* the first is the nominal one */
    size_t waveform_count;
    double *insertion_point_times_s; /* by insertion point; NAN if the point's time is unknown */
} dc_load_profile;

typedef struct {
    uint32_t insertion_point_index;
    double duration_s;
} dc_pause;

/* Sorted by the time of their insertion points. */
typedef struct {
    dc_pause items[DC_MAX_BARRIERS];
    size_t count;
} dc_pauses;

/* One filtered current, usually the peak, for each waveform. */
typedef struct {
    double items[DC_MAX_WAVEFORMS]; /* by waveform */
} dc_peaks;

/* Deconvolves `filtered_profile` with the time constant `time_constant_s`, and appends the
 * resulting waveform. The first call on a zeroed `profile` sets its duration and sample period. */
decrest_status dc_load_profile_add_waveform(dc_pool *pool, dc_load_profile *profile,
                                            const decrest_profile *filtered_profile,
                                            double time_constant_s, double pause_current,
                                            decrest_error *err);

static inline double dc_load_profile_get_latency_s(const dc_load_profile *profile)
{
    return (double)profile->sample_count * profile->step_s;
}

/* The mean current of the nominal waveform. */
double dc_load_profile_compute_mean(const dc_load_profile *profile);

/* The index of the first sample after a pause at `insertion_point_index`, from 0 to
 * sample_count. */
size_t dc_load_profile_get_sample_index(const dc_load_profile *profile,
                                        uint32_t insertion_point_index);

/* Inserts `pause` in order of time. pauses->count must be below DC_MAX_BARRIERS. */
void dc_pauses_insert(dc_pauses *pauses, const dc_load_profile *profile, dc_pause pause);
double dc_pauses_sum_s(const dc_pauses *pauses);

/* Returns the peak filtered current of one waveform with `pauses`, when inferences run back to
 * back. If `filtered_currents` is not NULL, it receives sample_count + 1 values: the filtered
 * current at the start, and then after each sample. */
double dc_load_profile_simulate_peak(const dc_load_profile *profile, size_t waveform_index,
                                     const dc_pauses *pauses, double *filtered_currents);

dc_peaks dc_load_profile_predict_peaks(const dc_load_profile *profile, const dc_pauses *pauses);

/* A lower bound on the nominal peak for `added_s` of added latency. It assumes that the NPU can
 * pause at any instant, and then draws only `idle_current`. */
double dc_load_profile_compute_bound(const dc_load_profile *profile, double added_s,
                                     double idle_current);

/* Whether `unit`, from an estimate or a recording, is amperes and not watts. */
static inline bool dc_is_current_unit(const char *unit)
{
    return strcmp(unit, "A") == 0;
}

#endif
