#include "split/validation.h"

#include "base/format.h"
#include "htp/soc.h"

#include <math.h>
#include <stdarg.h>

/* Any edit reschedules the graph, and can change its DRAM traffic by this fraction plus these
 * bytes. */
static const double DRAM_TOLERANCE_FRACTION = 0.25, DRAM_TOLERANCE_BYTES = 1e6;

double dc_criteria_get_max_latency_s(const dc_criteria *criteria, double baseline_latency_s)
{
    if (!criteria->limits_latency)
        return INFINITY;
    return criteria->max_latency_s > 0 ? criteria->max_latency_s
                                       : baseline_latency_s * (1 + criteria->latency_budget);
}

const char *dc_validation_get_reason(const dc_validation *validation)
{
    for (size_t i = 0; i < DC_MAX_BARRIERS; i++)
        if (validation->barrier_errors[i])
            return validation->barrier_errors[i];
    return validation->failure ? validation->failure : validation->violation_reason;
}

decrest_status dc_reason_set_once(dc_pool *pool, const char **reason, uint32_t soc,
                                  decrest_error *err, const char *format, ...)
{
    if (*reason)
        return DECREST_OK;
    char text[sizeof err->message / 2];
    va_list arguments;
    va_start(arguments, format);
    dc_vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *soc_name;
    DC_CHECK_ALLOC(soc_name = dc_soc_format_name(pool, soc));
    DC_CHECK_ALLOC(*reason = dc_format(pool, "%s (%s)", text, soc_name));
    return DECREST_OK;
}

static decrest_status check_cpu_fallback(dc_pool *pool, const dc_compilation *before,
                                         const dc_compilation *after, dc_split_build *build,
                                         decrest_error *err)
{
    dc_validation *validation = &build->validation;
    dc_map cpu_names = {.pool = pool};
    for (size_t i = 0; i < before->cpu_nodes.count; i++)
        DC_CHECK_ALLOC(
            dc_map_put(&cpu_names, before->model->nodes.items[before->cpu_nodes.items[i]].name, 0));
    for (size_t i = 0; i < after->cpu_nodes.count; i++) {
        uint32_t node_index = after->cpu_nodes.items[i],
                 barrier_index = build->barriers.number_by_node[node_index];
        dc_str name = after->model->nodes.items[node_index].name;
        if (barrier_index != DC_NONE)
            DC_TRY(dc_reason_set_once(pool, &validation->barrier_errors[barrier_index], after->soc,
                                      err, "it runs on the CPU"));
        else if (dc_map_get(&cpu_names, name) == DC_NONE)
            DC_TRY(dc_reason_set_once(pool, &validation->failure, after->soc, err,
                                      "it moves %.*s to the CPU", DC_STR_ARG(name)));
    }
    if (after->added_cpu_node_count > before->added_cpu_node_count)
        DC_TRY(dc_reason_set_once(pool, &validation->failure, after->soc, err,
                                  "it adds a node on the CPU"));
    if (after->schedule.graph_starts.count > before->schedule.graph_starts.count)
        DC_TRY(dc_reason_set_once(pool, &validation->failure, after->soc, err,
                                  "it adds an NPU graph"));
    return DECREST_OK;
}

static decrest_status check_barriers(dc_pool *pool, size_t soc_index, dc_split_build *build,
                                     decrest_error *err)
{
    const dc_compilation *compiled = &build->compiled[soc_index];
    dc_barrier_position *positions;
    DC_TRY(dc_barrier_positions_find(pool, compiled, &build->barriers,
                                     build->loads[soc_index].spans, &positions, err));
    if (soc_index == 0)
        build->positions = positions;
    for (uint32_t i = 0; i < build->barriers.count; i++) {
        const char **barrier_error = &build->validation.barrier_errors[i];
        if (positions[i].first_op == DC_NONE)
            DC_TRY(dc_reason_set_once(pool, barrier_error, compiled->soc, err,
                                      "the compiler folded it"));
        else if (positions[i].early_tile_count)
            DC_TRY(dc_reason_set_once(pool, barrier_error, compiled->soc, err,
                                      "%zu downstream matrix tiles are scheduled before it",
                                      positions[i].early_tile_count));
        else if (positions[i].pause_work_s > 0 && !(positions[i].idle_s > 0))
            DC_TRY(dc_reason_set_once(pool, barrier_error, compiled->soc, err,
                                      "the matrix unit never idles during its pause"));
    }
    return DECREST_OK;
}

uint32_t dc_peaks_find_failing_parameter_set(const dc_peaks *before, const dc_peaks *after,
                                             size_t set_count)
{
    if (!(after->items[0] <= (1 - DC_MIN_PEAK_REDUCTION) * before->items[0]))
        return 0;
    for (uint32_t i = 1; i < set_count; i++)
        if (!(after->items[i] < before->items[i]))
            return i;
    return DC_NONE;
}

static decrest_status check_costs(dc_pool *pool, const dc_baseline *baseline,
                                  const dc_criteria *criteria, size_t soc_index,
                                  dc_split_build *build, decrest_error *err)
{
    const dc_load_estimate *before = &baseline->loads[soc_index];
    const dc_load_estimate *after = &build->loads[soc_index];
    dc_validation *validation = &build->validation;
    const char **reason = &validation->violation_reason;
    uint32_t soc = build->compiled[soc_index].soc;
    double dram_bytes = baseline->compiled[soc_index].schedule.dram_bytes;
    double added_bytes = build->compiled[soc_index].schedule.dram_bytes - dram_bytes;
    double max_latency_s = dc_criteria_get_max_latency_s(criteria, before->latency_s);
    uint32_t set_index =
        dc_peaks_find_failing_parameter_set(&before->peaks, &after->peaks, DC_PARAMETER_SET_COUNT);
    if (validation->violation)
        return DECREST_OK;
    if (criteria->limits_dram &&
        added_bytes > DRAM_TOLERANCE_FRACTION * dram_bytes + DRAM_TOLERANCE_BYTES) {
        validation->violation = DC_SPILLS_TO_DRAM;
        return dc_reason_set_once(pool, reason, soc, err, "it spills %.3g MB to DRAM",
                                  added_bytes / 1e6);
    }
    if (after->latency_s > max_latency_s) {
        validation->violation = DC_OVER_BUDGET;
        return dc_reason_set_once(pool, reason, soc, err,
                                  "the estimated latency is %.4g ms, over the limit of %.4g ms",
                                  after->latency_s * 1e3, max_latency_s * 1e3);
    }
    if (criteria->requires_lower_peak && set_index != DC_NONE) {
        validation->violation = DC_NO_LOWER_PEAK;
        return dc_reason_set_once(pool, reason, soc, err,
                                  "the estimated peak goes from %.2f to %.2f A with %s",
                                  before->peaks.items[set_index], after->peaks.items[set_index],
                                  dc_parameter_set_get_name(set_index));
    }
    return DECREST_OK;
}

static decrest_status validate_build(dc_pool *pool, const dc_baseline *baseline,
                                     const dc_criteria *criteria, dc_split_build *build,
                                     decrest_error *err)
{
    DC_TRY(dc_barriers_find(pool, build->model, &build->barriers, err));
    DC_CHECK_ALLOC(build->loads = DC_NEW(pool, dc_load_estimate, baseline->soc_count));
    for (size_t s = 0; s < baseline->soc_count; s++) {
        const dc_compilation *compiled = &build->compiled[s];
        if (compiled->failure) {
            DC_TRY(dc_reason_set_once(pool, &build->validation.failure, compiled->soc, err,
                                      "the compiler failed: %.300s", compiled->failure));
            continue;
        }
        DC_TRY(dc_load_estimate_create(pool, &compiled->schedule, &baseline->devices[s],
                                       &build->loads[s], err));
        DC_TRY(check_cpu_fallback(pool, &baseline->compiled[s], compiled, build, err));
        DC_TRY(check_barriers(pool, s, build, err));
        DC_TRY(check_costs(pool, baseline, criteria, s, build, err));
    }
    return DECREST_OK;
}

decrest_status dc_split_builds_compile(dc_pool *pool, const dc_baseline *baseline,
                                       const dc_criteria *criteria, dc_split_build *const *builds,
                                       size_t count, decrest_error *err)
{
    size_t soc_count = baseline->soc_count;
    dc_compilation *compilations;
    DC_CHECK_ALLOC(compilations = DC_NEW(pool, dc_compilation, count * soc_count));
    for (size_t i = 0; i < count; i++) {
        builds[i]->compiled = &compilations[i * soc_count];
        for (size_t s = 0; s < soc_count; s++)
            builds[i]->compiled[s] =
                (dc_compilation){.model = builds[i]->model, .soc = baseline->compiled[s].soc};
    }
    DC_TRY(dc_compile_models(pool, baseline->toolchain, compilations, count * soc_count, err));
    for (size_t i = 0; i < count; i++)
        DC_TRY(validate_build(pool, baseline, criteria, builds[i], err));
    return DECREST_OK;
}
