/* Fuzzes the engine's profile cache: the latency and output error of each segment (a range of a
 * model's stages, or subgraphs) on each compute unit. The governor then places the stages on the
 * units. The input is the cache file's payload, after its checksum. No session is created. */
#include "driver/target.h"

#include "base/directory.h"
#include "base/output.h"
#include "engine/bucket_cache.h"
#include "engine/exploration.h"
#include "engine/profile_cache.h"
#include "engine/state.h"

enum { STAGE_COUNT = 4 };

/* Execution configurations: one per unit kind, and then the NPU with barriers (nodes that pause it
 * to lower its peak current). */
enum { NPU_BARRIER_CONFIG = DECREST_UNIT_KINDS, CONFIG_COUNT };

/* Sets the fields that decrest_open() would derive from a static model and three units. */
static void init_runtime(decrest_runtime *runtime)
{
    dc_unit_set *units = &runtime->units;
    runtime->partition.stages.count = STAGE_COUNT;
    runtime->info.exact_shape_count = 1;
    units->unit_count = DECREST_UNIT_KINDS;
    units->config_count = CONFIG_COUNT;
    units->barrier_config_mask = 1u << NPU_BARRIER_CONFIG;
    units->allowed_config_mask = (1u << CONFIG_COUNT) - 1;
    runtime->objective =
        (dc_objective){.in_flight_count = 2, .config_mask = units->allowed_config_mask};
    for (uint32_t i = 0; i < CONFIG_COUNT; i++) {
        decrest_unit_kind kind = i == NPU_BARRIER_CONFIG ? DECREST_NPU : (decrest_unit_kind)i;
        units->configs[i] = (dc_exec_config){.unit_index = kind};
        units->units[kind] = (dc_unit){.name = decrest_unit_kind_names()[kind], .kind = kind};
    }
    dc_bucket_set_init(runtime);
}

static decrest_status write_cache_file(dc_pool *pool, const decrest_runtime *runtime,
                                       dc_str payload, decrest_error *err)
{
    const dc_digest checksum = dc_profile_cache_compute_checksum(payload);
    dc_digest key = dc_compute_shape_digest(runtime, runtime->buckets.latest->shape);
    dc_samples_add_to_digest(&runtime->info.samples, &key);
    const char *name, *path;
    DC_CHECK_ALLOC(name = dc_digest_format(pool, key));
    DC_CHECK_ALLOC(path = dc_format(pool, "%s/" DC_CACHE_PROFILE_PREFIX "%s",
                                    runtime->cache->directory, name));
    dc_buffer contents = {.pool = pool};
    dc_buffer_append(&contents, (dc_str){(const char *)&checksum, sizeof checksum});
    dc_buffer_append(&contents, payload);
    DC_CHECK_ALLOC(!contents.has_failed);
    return dc_write_temporary_file(pool, path, dc_buffer_get_str(&contents), err);
}

static void check_decision(dc_bucket *bucket, const dc_cost_table *costs)
{
    const dc_placement *placement = &bucket->decision.placement;
    const dc_segment *segments = placement->segments;
    for (size_t i = 0; i < dc_cost_table_get_entry_count(costs); i++)
        FUZZ_CHECK(costs->latencies_s[i] > 0);

    /* The segments are contiguous and cover every stage. The cache validates none of them. */
    for (uint32_t i = 0; i < placement->segment_count; i++) {
        const dc_profile_entry *entry = dc_profile_store_find(&bucket->profiles, segments[i]);
        FUZZ_CHECK(segments[i].first_stage == (i ? segments[i - 1].end_stage : 0));
        FUZZ_CHECK(entry->is_validated == (entry == &bucket->profiles.fallback_entry));
    }
    FUZZ_CHECK(!placement->segment_count ||
               segments[placement->segment_count - 1].end_stage == STAGE_COUNT);

    /* There is a placement whenever the full model has a latency on the CPU. */
    FUZZ_CHECK(
        placement->segment_count ||
        isinf(*dc_cost_table_get_entry(costs, dc_segment_make(0, STAGE_COUNT, DC_CPU_INDEX))));
    FUZZ_CHECK(bucket->decision.interval_s == 0 && bucket->decision.pause_s == 0);
}

static decrest_status run_planner(dc_pool *pool, decrest_runtime *runtime,
                                  const dc_monitor *monitor, decrest_error *err)
{
    dc_bucket *bucket = runtime->buckets.latest;
    dc_cost_snapshot snapshot;
    dc_exploration_step step;
    decrest_runtime_report *report;
    DC_TRY(dc_bucket_get_costs_locked(pool, runtime, bucket, &snapshot, err));
    DC_TRY(dc_governor_decide(pool, &monitor->governor, &runtime->governor.workload,
                              &snapshot.costs, &snapshot.objective, &snapshot.active_placement,
                              &bucket->decision, err));
    check_decision(bucket, &snapshot.costs);
    DC_TRY(dc_find_segment_to_explore(runtime, bucket, &step, err));
    FUZZ_CHECK(step.segment.end_stage <= STAGE_COUNT);
    DC_TRY(decrest_inspect(runtime, &report, err));
    for (size_t i = 0; i < report->tried_count; i++)
        FUZZ_CHECK(report->tried[i].cpu_nodes <= report->tried[i].nodes);
    decrest_free(report);
    return DECREST_OK;
}

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    static decrest_engine engine = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    const decrest_conditions conditions = decrest_conditions_unknown();
    const dc_file *input;
    decrest_runtime *runtime;
    dc_monitor_setup *setup;
    dc_cache cache;
    DC_TRY(dc_file_map(pool, path, &input, err));
    DC_TRY(dc_directory_create_temporary(pool, ".", "cache-", &cache.directory, err));
    decrest_status status =
        dc_monitor_setup_open(&(decrest_governor_options){.sysfs = "."}, &setup, err);
    DC_CHECK_ALLOC(setup && dc_pool_adopt_result(pool, setup));
    DC_TRY(status);
    DC_TRY(dc_monitor_poll(&setup->monitor, 0, &conditions, &(dc_activity){0}, err));
    DC_CHECK_ALLOC(runtime = DC_NEW(pool, decrest_runtime, 1));
    runtime->pool = pool;
    runtime->engine = &engine;
    runtime->cache = &cache;
    runtime->governor.pending_setup = setup;
    init_runtime(runtime);
    DC_TRY(write_cache_file(pool, runtime, input->bytes, err));
    dc_bucket_load_profiles(runtime, runtime->buckets.latest);
    return run_planner(pool, runtime, &setup->monitor, err);
}
