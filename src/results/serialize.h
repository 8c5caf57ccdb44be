/* The JSON values of results that HTML reports extend, and of the parts that several results share.
 * A schedule is the NPU compiler's output, an insertion point is a tensor at which the NPU can be
 * paused, a tradeoff is an estimated pair of peak current and latency, and advice is a decision of
 * the power governor. Allocation failures propagate as in results/json.h. */
#ifndef DC_RESULTS_SERIALIZE_H
#define DC_RESULTS_SERIALIZE_H

#include "results/json.h"

#include <decrest/results.h>

/* Without the compile counts, which a report omits. */
json_t *dc_serialize_scan_result(const decrest_scan_result *result);

/* Without the output path, which a report omits. */
json_t *dc_serialize_fit_result(const decrest_fit_result *result);

json_t *dc_serialize_ab_test_result(const decrest_ab_test_result *result);
json_t *dc_serialize_split_result(const decrest_split_result *result);
json_t *dc_serialize_trace_result(const decrest_trace_result *result);
json_t *dc_serialize_compare_result(const decrest_compare_result *result);
json_t *dc_serialize_loadgen_result(const decrest_loadgen_result *result);
json_t *dc_serialize_workload_result(const decrest_workload_result *result);
json_t *dc_serialize_simulation(const decrest_simulation *result);

json_t *dc_serialize_schedules(const decrest_schedule *schedules, size_t count);
json_t *dc_serialize_insertion_point(const decrest_place *point);

/* Returns the last note, which explains a NULL result->inference, or "" if there are no notes. */
const char *dc_get_no_inference_reason(const decrest_trace_result *result);

/* Each adds its keys to *object. */
void dc_json_add_advice(json_t **object, const decrest_advice *advice);
void dc_json_add_tradeoffs(json_t **object, const decrest_tradeoff *tradeoffs, size_t count,
                           decrest_strings diagnostics);
void dc_json_add_compile_summary(json_t **object, const char *device, size_t compile_count,
                                 size_t cache_hit_count);

#endif
