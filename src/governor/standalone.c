/* The public governor API, for an application that runs its own session. The workload is one stage.
 * Configuration i runs the original model on unit kind i, and the last one runs the split model. */
#include "base/fork.h"
#include "base/thread.h"
#include "governor/monitor.h"
#include "onnx/metadata.h"

static const double POLL_INTERVAL_S = 1;

/* The latency until the application records an inference, and the barriers' cost in arXiv
 * 2607.16555. */
static const double DEFAULT_LATENCY_S = 0.02, BARRIER_LATENCY_FACTOR = 1.04;

/* The latency is averaged over the poll interval, and over at least this many inferences. */
static const double MIN_AVERAGED_RUN_COUNT = 5;

enum { BARRIER_CONFIG = DECREST_UNIT_KINDS, STANDALONE_CONFIG_COUNT };

/* What decrest_governor_note() has recorded. */
typedef struct {
    dc_activity activity;
    decrest_unit_kind kind; /* of the latest inference */
    double latency_s;       /* without barriers and at performance level 0; NAN if unknown */
} inference_record;

static const inference_record EMPTY_RECORD = {.kind = DECREST_NPU, .latency_s = NAN};

struct decrest_governor {
    /* Owned by the polling thread once it has started. */
    dc_pool *pool;
    dc_monitor monitor;
    dc_workload workload;
    dc_decision decision;
    dc_advice_listener listener;

    uint64_t fork_count; /* of the process that has the thread */
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t poll_requested;

    /* Guarded by `mutex`. */
    inference_record record;
    decrest_conditions overrides;
    decrest_advice advice;
    bool is_poll_requested, is_closing;
};

static decrest_status init_workload(dc_pool *pool, const char *model_path,
                                    const decrest_governor_options *resolved,
                                    const dc_device *device, dc_workload *workload,
                                    decrest_error *err)
{
    const dc_model *model = NULL;
    dc_model_source source = {0};
    dc_pool *scratch_pool;
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    if (model_path) {
        /* Unlike dc_model_open, this accepts any opset. */
        DC_TRY(dc_file_map(scratch_pool, model_path, &source.file, err));
        DC_TRY(dc_model_check_encoding(source.file, err));
        DC_TRY(dc_model_parse(scratch_pool, &source, &model, err));
        DC_TRY(dc_metadata_check_format(model, err));
    }
    bool has_barriers = !model || dc_metadata_get(model, "barriers").size;
    *workload =
        (dc_workload){.config_count = has_barriers ? STANDALONE_CONFIG_COUNT : BARRIER_CONFIG,
                      .rate_hz = resolved->rate_hz,
                      .deadline_s = resolved->deadline_s};
    for (uint32_t i = 0; i < workload->config_count; i++) {
        decrest_unit_kind kind = i == BARRIER_CONFIG ? DECREST_NPU : (decrest_unit_kind)i;
        workload->configs[i] = dc_config_spec_make(kind, kind, i == BARRIER_CONFIG, model, device);
    }
    dc_pool_free(scratch_pool);
    return DECREST_OK;
}

static decrest_status update_decision(dc_pool *pool, const dc_governor *governor,
                                      const dc_workload *workload, const inference_record *record,
                                      dc_decision *decision, decrest_error *err)
{
    double latencies_s[STANDALONE_CONFIG_COUNT];
    double latency_s = isnan(record->latency_s) ? DEFAULT_LATENCY_S : record->latency_s;
    dc_cost_table costs = {
        .stage_count = 1, .config_count = workload->config_count, .latencies_s = latencies_s};
    dc_objective objective = {.goal = DECREST_LATENCY, .in_flight_count = 1};
    for (uint32_t i = 0; i < STANDALONE_CONFIG_COUNT && i < workload->config_count; i++) {
        costs.configs[i].unit_index = workload->configs[i].unit_index;
        latencies_s[i] = latency_s * (i == BARRIER_CONFIG ? BARRIER_LATENCY_FACTOR : 1);
        if (workload->configs[i].kind == record->kind)
            objective.config_mask |= 1u << i;
    }

    const dc_placement active_placement = decision->placement;
    DC_TRY(dc_governor_decide(pool, governor, workload, &costs, &objective, &active_placement,
                              decision, err));
    /* The default latency is no baseline for a slowdown. */
    if (isnan(record->latency_s))
        decision->history.throttle_detector = (dc_throttle_detector){0};
    /* With one segment, a pause is part of the interval between requests. */
    if (decision->pause_s > 0) {
        double segment_s = decision->pause_s / decision->history.pause_fraction;
        decision->advice.interval_s = fmax(decision->interval_s, segment_s + decision->pause_s);
    }
    return DECREST_OK;
}

static decrest_status decide_once(dc_pool *pool, const char *model_path,
                                  const decrest_governor_options *options,
                                  const decrest_conditions *conditions, dc_decision *decision,
                                  decrest_error *err)
{
    decrest_governor_options resolved;
    dc_device device;
    dc_governor governor;
    dc_workload workload;
    DC_TRY(dc_governor_resolve_options(options, &resolved, err));
    DC_TRY(dc_device_read(pool, options ? options->device_path : NULL, &device, err));
    DC_TRY(init_workload(pool, model_path, &resolved, &device, &workload, err));
    dc_governor_init(&governor, &resolved, &device);
    dc_governor_observe(&governor, 0, conditions, &EMPTY_RECORD.activity);
    return update_decision(pool, &governor, &workload, &EMPTY_RECORD, decision, err);
}

decrest_status decrest_advise(const char *model_path, const decrest_governor_options *options,
                              const decrest_conditions *conditions, decrest_advice *advice,
                              decrest_error *err)
{
    dc_pool *pool;
    dc_decision decision = {0};
    DC_CHECK_ALLOC(pool = dc_pool_new(NULL));
    decrest_status status = decide_once(pool, model_path, options, conditions, &decision, err);
    dc_pool_free(pool);
    *advice = decision.advice;
    return status;
}

static decrest_status poll_sensors(decrest_governor *governor, decrest_error *err)
{
    dc_monitor *monitor = &governor->monitor;
    dc_decision *decision = &governor->decision;
    pthread_mutex_lock(&governor->mutex);
    double now_s = dc_now_s();
    const inference_record record = governor->record;
    const decrest_conditions overrides = governor->overrides;
    pthread_mutex_unlock(&governor->mutex);

    DC_TRY(dc_monitor_poll(monitor, now_s, &overrides, &record.activity, err));
    dc_usage_observe(&governor->workload.usage, now_s, &record.activity);
    DC_TRY(update_decision(governor->pool, &monitor->governor, &governor->workload, &record,
                           decision, err));
    dc_sensors_set_skip_gpu(monitor->sensors,
                            decision->advice.mode == DECREST_SAVER && record.kind != DECREST_GPU);
    pthread_mutex_lock(&governor->mutex);
    governor->advice = decision->advice;
    governor->record.activity.performance_level = decision->performance_level;
    pthread_mutex_unlock(&governor->mutex);
    return DECREST_OK;
}

static void *run_polling_thread(void *argument)
{
    decrest_governor *governor = argument;
    for (;;) {
        double deadline_s = dc_now_s() + POLL_INTERVAL_S;
        dc_advice_listener_notify(&governor->listener, &governor->decision.advice);
        pthread_mutex_lock(&governor->mutex);
        while (!governor->is_poll_requested &&
               dc_cond_wait_until(&governor->poll_requested, &governor->mutex, deadline_s))
            continue;
        bool is_closing = governor->is_closing;
        governor->is_poll_requested = false;
        pthread_mutex_unlock(&governor->mutex);
        if (is_closing)
            return NULL;
        /* If memory runs out, the previous advice remains valid. */
        poll_sensors(governor, &(decrest_error){0});
    }
}

static void destroy_synchronization(void *resource)
{
    decrest_governor *governor = resource;
    pthread_cond_destroy(&governor->poll_requested);
    pthread_mutex_destroy(&governor->mutex);
}

static decrest_status create_governor(dc_pool *pool, const char *model_path,
                                      const decrest_governor_options *options,
                                      decrest_governor **result, decrest_error *err)
{
    decrest_governor *governor;
    DC_CHECK_ALLOC(governor =
                       dc_pool_alloc_resource(pool, sizeof *governor, destroy_synchronization));
    pthread_mutex_init(&governor->mutex, NULL);
    dc_cond_init(&governor->poll_requested);
    governor->pool = pool;
    governor->fork_count = dc_get_fork_count();
    governor->record = EMPTY_RECORD;
    governor->overrides = decrest_conditions_unknown();
    DC_TRY(dc_monitor_open(pool, options, &governor->monitor, err));
    const decrest_governor_options *resolved = &governor->monitor.governor.options;
    governor->listener =
        (dc_advice_listener){.on_change = resolved->on_change, .context = resolved->context};
    DC_TRY(init_workload(pool, model_path, resolved, &governor->monitor.device, &governor->workload,
                         err));
    DC_TRY(poll_sensors(governor, err));
    if (!dc_thread_start(&governor->thread, run_polling_thread, governor))
        return dc_fail_thread_start(err);
    *result = governor;
    return DECREST_OK;
}

decrest_status decrest_governor_open(const char *model_path,
                                     const decrest_governor_options *options,
                                     decrest_governor **governor, decrest_error *err)
{
    dc_pool *pool;
    *governor = NULL;
    DC_CHECK_ALLOC(pool = dc_pool_new(NULL));
    decrest_status status = create_governor(pool, model_path, options, governor, err);
    if (status != DECREST_OK)
        dc_pool_free(pool);
    return status;
}

void decrest_governor_close(decrest_governor *governor)
{
    /* A forked child has no polling thread, and its copy of the mutex and the pool may be in any
     * state, so it frees nothing. */
    if (!governor || governor->fork_count != dc_get_fork_count())
        return;
    pthread_mutex_lock(&governor->mutex);
    governor->is_poll_requested = governor->is_closing = true;
    pthread_cond_signal(&governor->poll_requested);
    pthread_mutex_unlock(&governor->mutex);
    pthread_join(governor->thread, NULL);
    dc_pool_free(governor->pool);
}

void decrest_governor_supply(decrest_governor *governor, const decrest_conditions *conditions)
{
    pthread_mutex_lock(&governor->mutex);
    governor->overrides = *conditions;
    governor->is_poll_requested = true;
    pthread_cond_signal(&governor->poll_requested);
    pthread_mutex_unlock(&governor->mutex);
}

void decrest_governor_note(decrest_governor *governor, decrest_unit_kind unit, double duration_s)
{
    if ((unsigned)unit >= DECREST_UNIT_KINDS || !(duration_s > 0) || isinf(duration_s))
        return;
    pthread_mutex_lock(&governor->mutex);
    inference_record *record = &governor->record;
    bool had_barriers = unit == DECREST_NPU && governor->advice.keeps_barriers;
    double latency_s =
        duration_s /
        dc_get_performance_mode(unit, record->activity.performance_level)->latency_factor /
        (had_barriers ? BARRIER_LATENCY_FACTOR : 1);
    record->latency_s =
        dc_update_average(record->kind == unit ? record->latency_s : NAN, latency_s, duration_s,
                          fmax(POLL_INTERVAL_S, MIN_AVERAGED_RUN_COUNT * duration_s));
    record->kind = unit;
    record->activity.busy_s[unit] += duration_s;
    record->activity.served_count++;
    pthread_mutex_unlock(&governor->mutex);
}

decrest_advice decrest_governor_advice(decrest_governor *governor)
{
    pthread_mutex_lock(&governor->mutex);
    decrest_advice advice = governor->advice;
    pthread_mutex_unlock(&governor->mutex);
    return advice;
}
