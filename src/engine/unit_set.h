/* The compute units of one runtime, and its execution configurations (see planner/planner.h). It is
 * immutable once the runtime is open. */
#ifndef DC_ENGINE_UNIT_SET_H
#define DC_ENGINE_UNIT_SET_H

#include "model/model_info.h"
#include "planner/planner.h"

/* The index of the plain CPU among both the units and the configurations. */
enum { DC_CPU_INDEX = 0 };

#define DC_NO_SOURCE_REASON "it cannot run a precompiled context model without the source model"

typedef struct {
    dc_unit units[DC_MAX_UNITS];
    dc_exec_config configs[DC_MAX_CONFIGS];
    uint32_t unit_count, config_count;
    uint32_t allowed_config_mask; /* those that the planner may select */
    uint32_t barrier_config_mask; /* those that run the split model */

    /* The configuration that serves when no plan can, and whose outputs are the reference. It is
     * the CPU's, except for a context model without its source: then it is the context unit's with
     * the lowest peak. */
    uint32_t fallback_config_index;
    uint32_t context_unit_index; /* the unit that runs info->contexts, or DC_NONE */

    bool lists_cpu; /* options.units does, or is the default */
    DC_LIST(decrest_unit_report) unavailable_units;
} dc_unit_set;

/* Opens options->units. `pool` owns the contents of *set, which must be zeroed. */
decrest_status dc_unit_set_open(dc_pool *pool, const dc_ort *ort, const dc_model_info *info,
                                const decrest_runtime_options *options, dc_unit_set *set,
                                decrest_error *err);

static inline const dc_unit *dc_unit_set_get_config_unit(const dc_unit_set *set,
                                                         uint32_t config_index)
{
    return &set->units[set->configs[config_index].unit_index];
}

/* Whether the planner may select the CPU. Otherwise it is only the fallback. */
static inline bool dc_unit_set_allows_cpu(const dc_unit_set *set)
{
    return set->allowed_config_mask >> DC_CPU_INDEX & 1;
}

/* Whether the configuration runs a precompiled context model. */
static inline bool dc_unit_set_runs_context(const dc_unit_set *set, uint32_t config_index)
{
    return set->configs[config_index].unit_index == set->context_unit_index;
}

/* DC_NONE if no unit has that name. */
uint32_t dc_unit_set_find(const dc_unit_set *set, const char *name);

/* The number of units that the configurations in `config_mask` use. */
uint32_t dc_unit_set_count_units(const dc_unit_set *set, uint32_t config_mask);

/* The allocator of memory that some unit reads without a copy, or NULL. */
OrtAllocator *dc_unit_set_get_shared_allocator(const dc_unit_set *set);

/* The number of cores that the CPU unit may use. */
uint32_t dc_unit_set_get_core_count(const dc_unit_set *set);

#endif
