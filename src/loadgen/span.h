/* A span is one execution of a subgraph on a compute unit (NPU, GPU or CPU). */
#ifndef DC_LOADGEN_SPAN_H
#define DC_LOADGEN_SPAN_H

#include <decrest/runtime.h>

#include <string.h>

/* A span, with the request and the model that it belongs to. */
typedef struct {
    decrest_span span;       /* its strings are valid while the runtime is open */
    uint32_t model_index;    /* in the workload */
    uint32_t unit_index;     /* in that model's decrest_runtime_report.units */
    uint64_t request_number; /* within the model's measured requests, from 1 */
} dc_model_span;

/* The index in report->units. `report` must be from the runtime that ran `span`. */
static inline uint32_t dc_span_find_unit_index(const decrest_span *span,
                                               const decrest_runtime_report *report)
{
    uint32_t unit_index = 0;
    while (strcmp(report->units[unit_index].name, span->unit) != 0)
        unit_index++;
    return unit_index;
}

#endif
