/* Explains the analysis of a capture to the user: what was not averaged, what is ambiguous, and
 * why no inference was found. */
#ifndef DC_POWER_DIAGNOSIS_H
#define DC_POWER_DIAGNOSIS_H

#include "power/folding.h"
#include "power/segmentation.h"

/* Warns about a capture that hides peaks. If *is_searchable is false, the last warning has the
 * cause and the remedy. `window_s` is that of the moving mean. */
decrest_status dc_diagnose_sampling(const dc_capture *capture, double window_s,
                                    dc_warnings *warnings, bool *is_searchable, decrest_error *err);

typedef struct {
    const dc_overview *overview;
    const dc_segmentation *segmentation;
    size_t selected_index; /* of the population to average, or SIZE_MAX */
    bool is_identified;    /* marks, layer timings or the options show which one is the inference */
    bool has_layers;
    double window_s, period_s; /* as requested; period_s may be NAN */
    dc_warnings *warnings;
} dc_diagnosis;

/* Sets *is_measurable. If it is false, the last warning has the cause and the remedy. */
decrest_status dc_diagnose_resolution(const dc_diagnosis *diagnosis, bool *is_measurable,
                                      decrest_error *err);

/* Warns about what limits the accuracy of an inference's metrics. */
decrest_status dc_diagnose_accuracy(const dc_diagnosis *diagnosis,
                                    const dc_folded_inference *folded_inference,
                                    const decrest_inference *inference, decrest_error *err);

/* Warns about the populations that are not averaged, and about the selected one. Sets
 * inference->throttled_fraction and inference->ambiguity, which is also the last warning. */
decrest_status dc_diagnose_populations(const dc_diagnosis *diagnosis, decrest_inference *inference,
                                       decrest_error *err);

#endif
