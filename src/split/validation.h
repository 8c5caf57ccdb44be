/* Compiling a model with barriers (inserted nodes that pause the NPU's matrix unit), and validating
 * its schedules against those of the baseline, the model without barriers. The peak current is
 * estimated under several sets of device parameters, of which the first is nominal. */
#ifndef DC_SPLIT_VALIDATION_H
#define DC_SPLIT_VALIDATION_H

#include "split/barrier_positions.h"
#include "split/baseline.h"

/* The barriers must lower the nominal peak by at least this fraction. */
#define DC_MIN_PEAK_REDUCTION 0.02

/* The index of the first parameter set under which the peak does not fall, or DC_NONE. Under the
 * nominal set it must fall by DC_MIN_PEAK_REDUCTION. */
uint32_t dc_peaks_find_failing_parameter_set(const dc_peaks *before, const dc_peaks *after,
                                             size_t set_count);

/* The limits on the barriers' costs. A zeroed struct imposes none. */
typedef struct {
    bool limits_dram;         /* reject a large increase in DRAM traffic */
    bool requires_lower_peak; /* under every parameter set */
    bool limits_latency;
    double latency_budget; /* a fraction of the baseline's estimated latency */
    double max_latency_s;  /* replaces latency_budget if above 0 */
} dc_criteria;

/* A spill is an increase in DRAM traffic, when tensors no longer fit in on-chip memory. */
typedef enum {
    DC_WITHIN_CRITERIA,
    DC_SPILLS_TO_DRAM,
    DC_OVER_BUDGET,
    DC_NO_LOWER_PEAK
} dc_violation;

/* The result of validation. Each string is a clause such as "the compiler folded it (sm8650)", or
 * NULL. A zeroed struct means that all checks passed. */
typedef struct {
    const char *barrier_errors[DC_MAX_BARRIERS]; /* by barrier */
    const char *failure;    /* an error that is not attributed to one barrier */
    dc_violation violation; /* the first criterion that is violated */
    const char *violation_reason;
} dc_validation;

/* A model with barriers, its compiled schedules and their validation. */
typedef struct {
    const dc_model *model; /* the baseline's, with barriers */
    dc_barriers barriers;
    dc_compilation *compiled;       /* by SoC */
    dc_load_estimate *loads;        /* by SoC; zeroed where the compiler failed */
    dc_barrier_position *positions; /* by barrier, on the first SoC */
    dc_validation validation;
    size_t sample_count; /* the samples on which its outputs were compared; 0 until then */
} dc_split_build;

/* INFINITY if there is no limit. */
double dc_criteria_get_max_latency_s(const dc_criteria *criteria, double baseline_latency_s);

/* The first barrier error, or else `failure`, or else violation_reason. NULL if all checks
 * passed. */
const char *dc_validation_get_reason(const dc_validation *validation);

/* Compiles the builds in parallel for each SoC, and validates their schedules. The caller sets each
 * `model`. A failed check is stored in the build's `validation`, and the call still returns
 * DECREST_OK. */
decrest_status dc_split_builds_compile(dc_pool *pool, const dc_baseline *baseline,
                                       const dc_criteria *criteria, dc_split_build *const *builds,
                                       size_t count, decrest_error *err);

/* Sets *reason to the formatted text and the SoC's name, unless it is set already. */
decrest_status dc_reason_set_once(dc_pool *pool, const char **reason, uint32_t soc,
                                  decrest_error *err, const char *format, ...) DC_PRINTF(5);

#endif
