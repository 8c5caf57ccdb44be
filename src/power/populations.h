/* Classifies the patterns found in a capture as populations: the inferences of each model, their
 * throttled runs, and so on. A family is the populations of one model, which share a shape. */
#ifndef DC_POWER_POPULATIONS_H
#define DC_POWER_POPULATIONS_H

#include "power/pattern.h"

#include <decrest/trace.h>

typedef struct {
    dc_pattern pattern;
    decrest_population_kind kind;
    size_t family_id; /* the index of the family's first pattern; SIZE_MAX for no family */
} dc_population;

typedef DC_LIST(dc_population) dc_population_list;

typedef struct {
    const dc_pattern *patterns; /* in the order of their discovery */
    size_t pattern_count;
    dc_interval_list remainder;    /* the activity that belongs to no pattern */
    const dc_interval_list *marks; /* which enclose patterns[0], or NULL */
    bool is_first_preferred;       /* marks or hints show that patterns[0] is the inference */
} dc_population_input;

/* Lists the populations in the order of decrest_trace_result. *main_index is that of the most
 * likely inference, or SIZE_MAX if there is none. */
decrest_status dc_classify_populations(const dc_pattern_context *context,
                                       const dc_population_input *input,
                                       dc_population_list *populations, size_t *main_index,
                                       decrest_error *err);

/* The number of intervals in the populations of one family and kind. */
size_t dc_populations_count(const dc_population_list *populations, size_t family_id,
                            decrest_population_kind kind);

const char *dc_population_kind_get_name(decrest_population_kind kind);

#endif
