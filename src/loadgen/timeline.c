#include "loadgen/timeline.h"

#include "base/output.h"
#include "results/json.h"

#include <math.h>
#include <stdio.h>

/* A thread of the trace. Viewers require that its spans do not overlap. */
typedef struct {
    uint32_t model_index, unit_index;
    double end_s; /* of its latest span */
} trace_thread;

struct dc_timeline {
    dc_pool *pool;
    const char *path;
    const decrest_loadgen_result *models;
    size_t model_count;
    double start_s;
    FILE *spool;
    size_t event_count;
    DC_LIST(trace_thread) threads;
    bool has_counter;
};

static void close_spool(void *memory)
{
    dc_timeline *timeline = memory;
    if (timeline->spool)
        fclose(timeline->spool);
}

static decrest_status fail_spool_write(const dc_timeline *timeline, decrest_error *err)
{
    return dc_fail_errno(err, "write a temporary file for its events", timeline->path);
}

/* The models' process ids start at 1. With several models, the counter has the next one. */
static size_t get_counter_process_id(const dc_timeline *timeline)
{
    return timeline->model_count > 1 ? timeline->model_count + 1 : 1;
}

/* Viewers treat a thread whose id equals a process's as its main thread, so these are higher. */
static size_t get_thread_id(const dc_timeline *timeline, size_t thread_index)
{
    return get_counter_process_id(timeline) + 1 + thread_index;
}

/* Rounds to nanoseconds. */
static double convert_to_microseconds(double time_s)
{
    return round(time_s * 1e9) / 1e3;
}

/* Takes ownership of `args`. */
static json_t *create_event(const char *phase, const char *name, size_t process_id,
                            size_t thread_id, json_t *args)
{
    json_t *event = json_object();
    dc_json_set_string(&event, "ph", phase);
    dc_json_set_string(&event, "name", name);
    dc_json_set_count(&event, "pid", process_id);
    dc_json_set_count(&event, "tid", thread_id);
    dc_json_set(&event, "args", args);
    return event;
}

/* Takes ownership of `event`. */
static decrest_status spool_event(dc_timeline *timeline, json_t *event, decrest_error *err)
{
    DC_CHECK_ALLOC(event);
    fputs(timeline->event_count++ ? ",\n" : "{\"traceEvents\":[\n", timeline->spool);
    int dump_status = json_dumpf(event, timeline->spool, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(event);
    DC_CHECK_ALLOC(dump_status == 0 || ferror(timeline->spool));
    return DECREST_OK;
}

static json_t *create_name_args(const char *name)
{
    json_t *args = json_object();
    dc_json_set_string(&args, "name", name);
    return args;
}

static decrest_status add_process(dc_timeline *timeline, size_t process_id, const char *name,
                                  decrest_error *err)
{
    json_t *args = create_name_args(name);
    return spool_event(timeline, create_event("M", "process_name", process_id, process_id, args),
                       err);
}

static decrest_status add_thread(dc_timeline *timeline, uint32_t model_index, uint32_t unit_index,
                                 decrest_error *err)
{
    size_t thread_id = get_thread_id(timeline, timeline->threads.count);
    trace_thread thread = {
        .model_index = model_index, .unit_index = unit_index, .end_s = -INFINITY};
    DC_CHECK_ALLOC(DC_PUSH(timeline->pool, timeline->threads, thread));
    json_t *args = create_name_args(timeline->models[model_index].runtime.units[unit_index].name);
    return spool_event(timeline, create_event("M", "thread_name", model_index + 1, thread_id, args),
                       err);
}

static decrest_status add_metadata(dc_timeline *timeline, decrest_error *err)
{
    bool is_workload = timeline->model_count > 1;
    for (uint32_t model_index = 0; model_index < timeline->model_count; model_index++) {
        const decrest_loadgen_result *model = &timeline->models[model_index];
        if (is_workload)
            DC_TRY(add_process(timeline, model_index + 1, model->name, err));
        for (uint32_t i = 0; i < model->runtime.unit_count; i++)
            if (model->runtime.units[i].provider) /* the unit is present */
                DC_TRY(add_thread(timeline, model_index, i, err));
    }
    return is_workload ? add_process(timeline, get_counter_process_id(timeline), "all models", err)
                       : DECREST_OK;
}

decrest_status dc_timeline_open(dc_pool *pool, const char *path,
                                const decrest_loadgen_result *models, size_t model_count,
                                dc_timeline **timeline, decrest_error *err)
{
    DC_CHECK_ALLOC(*timeline = dc_pool_alloc_resource(pool, sizeof **timeline, close_spool));
    **timeline = (dc_timeline){
        .pool = pool,
        .path = path,
        .models = models,
        .model_count = model_count,

        .spool = tmpfile(),
        .has_counter = model_count > 1,
    };
    return (*timeline)->spool ? add_metadata(*timeline, err) : fail_spool_write(*timeline, err);
}

void dc_timeline_set_origin(dc_timeline *timeline, double start_s)
{
    timeline->start_s = start_s;
}

/* Returns the number of threads if none of the span's unit is idle at its start. */
static size_t find_idle_thread(const dc_timeline *timeline, const dc_model_span *span)
{
    size_t index = 0;
    for (; index < timeline->threads.count; index++) {
        const trace_thread *thread = &timeline->threads.items[index];
        if (thread->model_index == span->model_index && thread->unit_index == span->unit_index &&
            thread->end_s <= span->span.start_s)
            break;
    }
    return index;
}

decrest_status dc_timeline_add_span(dc_timeline *timeline, const dc_model_span *model_span,
                                    decrest_error *err)
{
    const decrest_span *span = &model_span->span;
    size_t thread_index = find_idle_thread(timeline, model_span);
    if (thread_index == timeline->threads.count)
        DC_TRY(add_thread(timeline, model_span->model_index, model_span->unit_index, err));
    timeline->threads.items[thread_index].end_s = span->end_s;

    json_t *args = json_object();
    if (timeline->model_count > 1)
        dc_json_set_string(&args, "model", timeline->models[model_span->model_index].name);
    dc_json_set_count(&args, "request", model_span->request_number);
    dc_json_set_string(&args, "first_node", span->first_node);
    dc_json_set_string(&args, "last_node", span->last_node);
    dc_json_set_number(&args, "peak_a", span->peak_a);
    dc_json_set_number(&args, "current_limit_a", span->current_limit_a);
    json_t *event = create_event("X", span->first_node, model_span->model_index + 1,
                                 get_thread_id(timeline, thread_index), args);

    /* Rounding both ends keeps the order of one span's end and the next one's start. */
    double start_us = convert_to_microseconds(span->start_s - timeline->start_s);
    double end_us = convert_to_microseconds(span->end_s - timeline->start_s);
    dc_json_set_number(&event, "ts", start_us);
    dc_json_set_number(&event, "dur", convert_to_microseconds((end_us - start_us) / 1e6));
    return spool_event(timeline, event, err);
}

decrest_status dc_timeline_add_level(dc_timeline *timeline, const dc_current_level *level,
                                     decrest_error *err)
{
    timeline->has_counter |= isfinite(level->limit_a) != 0;
    if (!timeline->has_counter)
        return DECREST_OK;
    json_t *args = json_object();
    dc_json_set_number(&args, "peak_a", level->peak_a);
    if (isfinite(level->limit_a))
        dc_json_set_number(&args, "limit_a", level->limit_a);
    size_t process_id = get_counter_process_id(timeline);
    json_t *event = create_event("C", "current", process_id, process_id, args);
    dc_json_set_number(&event, "ts", convert_to_microseconds(level->time_s - timeline->start_s));
    return spool_event(timeline, event, err);
}

decrest_status dc_timeline_commit(dc_timeline *timeline, decrest_error *err)
{
    FILE *spool = timeline->spool;
    fputs("\n]}\n", spool);
    if (fflush(spool) != 0 || ferror(spool) || fseek(spool, 0, SEEK_SET) != 0)
        return fail_spool_write(timeline, err);

    dc_outputs outputs = {.pool = timeline->pool};
    dc_output *output;
    DC_TRY(dc_output_open(&outputs, timeline->path, &output, err));
    while (!feof(spool)) {
        char chunk[1 << 14];
        size_t size = fread(chunk, 1, sizeof chunk, spool);
        if (ferror(spool))
            return dc_fail_errno(err, "read the temporary file of its events", timeline->path);
        DC_TRY(dc_output_write(output, (dc_str){chunk, size}, NULL, err));
    }
    return dc_outputs_commit(&outputs, err);
}
