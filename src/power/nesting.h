/* Decides between two patterns of which one occurs within the other. The outer one may be a batch
 * of inferences, or the inner one a block that a model repeats. */
#ifndef DC_POWER_NESTING_H
#define DC_POWER_NESTING_H

#include "power/pattern.h"

/* A span with more repetitions than this holds inferences, not the blocks of one model. */
enum { DC_MAX_BLOCK_COUNT = 26 };

/* How the occurrences of a pattern cover a span. */
typedef struct {
    size_t count;
    size_t max_run_count; /* the most that follow each other without a gap */
    double charge_fraction;
    bool reaches_start, reaches_end;
} dc_coverage;

dc_coverage dc_measure_coverage(const dc_overview *overview, const dc_pattern *pattern,
                                dc_interval span);

/* Whether the back-to-back occurrences in `span` can be inferences. A few repetitions in the middle
 * of a span are the blocks of a model, or resemble each other by chance. */
bool dc_is_inference_sequence(const dc_overview *overview, const dc_pattern *pattern,
                              dc_interval span);

typedef struct {
    bool is_sequence;  /* `inner` is the inference */
    bool is_ambiguous; /* the other choice explains the capture equally well */
} dc_nesting;

dc_nesting dc_resolve_nesting(const dc_overview *overview, const dc_pattern *outer,
                              const dc_pattern *inner);

#endif
