#include "runtime_fixture.h"

#include "faults.h"

#include <stdio.h>

enum { MAX_HARNESS_COUNT = 32 };

/* The open harnesses. A runtime has its own dc_ort, which identifies the harness of a session. */
static pthread_mutex_t registry_mutex = PTHREAD_MUTEX_INITIALIZER;
static runtime_harness *harnesses[MAX_HARNESS_COUNT];
static _Thread_local runtime_harness *opening_harness;

/* `old_harness` is NULL to add one, and `new_harness` to remove one. */
static void replace_harness(const runtime_harness *old_harness, runtime_harness *new_harness)
{
    size_t index = 0;
    pthread_mutex_lock(&registry_mutex);
    while (index < MAX_HARNESS_COUNT && harnesses[index] != old_harness)
        index++;
    if (index < MAX_HARNESS_COUNT)
        harnesses[index] = new_harness;
    pthread_mutex_unlock(&registry_mutex);
    assert_true(index < MAX_HARNESS_COUNT || !new_harness);
}

/* NULL unless `ort` belongs to an open harness. */
static runtime_harness *find_harness(const dc_ort *ort)
{
    runtime_harness *harness = NULL;
    pthread_mutex_lock(&registry_mutex);
    for (size_t i = 0; i < MAX_HARNESS_COUNT; i++)
        if (harnesses[i] && harnesses[i]->ort == ort)
            harness = harnesses[i];
    pthread_mutex_unlock(&registry_mutex);
    return harness;
}

static void block_while_set(runtime_harness *harness, const atomic_bool *flag)
{
    if (!*flag)
        return;
    harness->blocked_count++;
    while (*flag)
        sleep_s(1e-3);
    harness->blocked_count--;
}

static dc_ort_value get_tensor(const dc_runner *runner, const dc_tensor_table *table, size_t index)
{
    dc_ort_value view = {0};
    decrest_error err;
    dc_tensor_table_get_view(table, runner->tensors[index], &view, &err);
    return view;
}

static uint32_t find_frame_index(const runtime_harness *harness, dc_ort_value input)
{
    if (!input.data || dc_type_count_bytes(&input.type) != ROW_BYTES)
        return FRAME_COUNT;
    uint32_t index = 0;
    while (index < FRAME_COUNT &&
           memcmp(input.data, (char *)harness->frames[index], ROW_BYTES) != 0)
        index++;
    return index;
}

static void append_run_record(runtime_harness *harness, const run_record *record)
{
    pthread_mutex_lock(&registry_mutex);
    if (harness->run_record_count < MAX_RUN_RECORD_COUNT)
        harness->run_records[harness->run_record_count++] = *record;
    pthread_mutex_unlock(&registry_mutex);
}

const run_log *take_run_log(runtime_harness *harness)
{
    run_log *log = DC_NEW(harness->f->pool, run_log, 1);
    assert_non_null(log);
    pthread_mutex_lock(&registry_mutex);
    log->count = harness->run_record_count;
    log->items =
        dc_pool_copy(harness->f->pool, harness->run_records, log->count, sizeof(run_record));
    harness->run_record_count = 0;
    pthread_mutex_unlock(&registry_mutex);
    return log;
}

typedef decrest_status run_function(const dc_runner *runner, dc_tensor_table *table,
                                    decrest_error *err);

static decrest_status run_with_faults(run_function *run, bool is_probe, const dc_runner *runner,
                                      dc_tensor_table *table, decrest_error *err)
{
    runtime_harness *harness = find_harness(runner->session->ort);
    if (!harness)
        return run(runner, table, err);
    const dc_executor *executor = &harness->runtime->executor;
    uint32_t unit_index = dc_unit_set_find(&harness->runtime->units, runner->unit->name);
    run_record record = {
        .unit_index = unit_index,
        .thread_count = runner->unit->session_options.thread_count,
        .frame_index = runner->input_count ? find_frame_index(harness, get_tensor(runner, table, 0))
                                           : FRAME_COUNT,
        .is_probe = is_probe,
        .is_reference =
            is_probe && executor->probe_job.ticket.client == &executor->reference_client,
        .has_low_priority =
            runner->unit->session_options.has_low_priority_threads && has_low_thread_priority(),
        .start_s = dc_now_s(),
    };
    block_while_set(harness, &harness->should_block[unit_index]);
    int delay_us = harness->delays_us[unit_index];
    if (record.thread_count <= MAX_THREAD_COUNT)
        delay_us += harness->delays_by_thread_count_us[record.thread_count];
    if (delay_us)
        sleep_s(delay_us * 1e-6);
    decrest_status status;
    if (harness->should_fail[unit_index])
        status = dc_fail(err, DECREST_REFUSED, "injected device loss");
    else
        status = run(runner, table, err);
    if (status == DECREST_OK &&
        harness->corrupted_frame_masks[unit_index] & 1u << record.frame_index)
        *(float *)get_tensor(runner, table, runner->input_count).data += 100;
    record.end_s = dc_now_s();
    append_run_record(harness, &record);
    return status;
}

/* The executor calls this one for requests, and the next one for probes. */
WRAP(decrest_status, dc_runner_launch, const dc_runner *runner, dc_tensor_table *table,
     decrest_error *err)
{
    return run_with_faults(real_dc_runner_launch, false, runner, table, err);
}

WRAP(decrest_status, dc_runner_run, const dc_runner *runner, dc_tensor_table *table,
     decrest_error *err)
{
    return run_with_faults(real_dc_runner_run, true, runner, table, err);
}

WRAP(decrest_status, dc_runner_open, dc_pool *pool, const dc_ort *ort,
     const dc_runner_options *options, const dc_runner **runner, decrest_error *err)
{
    runtime_harness *harness = find_harness(ort);
    if (harness)
        block_while_set(harness, &harness->should_block_session_creation);
    return real_dc_runner_open(pool, ort, options, runner, err);
}

/* Registers the harness before the engine's threads can see its runtime. */
WRAP(decrest_status, dc_engine_attach_runtime, decrest_runtime *runtime, decrest_error *err)
{
    if (opening_harness) {
        opening_harness->runtime = runtime;
        opening_harness->ort = runtime->ort;
        replace_harness(NULL, opening_harness);
    }
    return real_dc_engine_attach_runtime(runtime, err);
}

/* A run that began before the harness was unregistered still reads harness->runtime. */
void close_runtime(runtime_harness *harness)
{
    replace_harness(harness, NULL);
    harness->should_block_session_creation = false;
    for (size_t i = 0; i < DC_MAX_UNITS; i++)
        harness->should_block[i] = false;
    decrest_close(harness->runtime);
    harness->runtime = NULL;
}

static void destroy_harness(void *harness)
{
    close_runtime(harness);
}

void bind_frame(decrest_tensor *input, float *frame)
{
    input->data = frame;
    input->size = ROW_BYTES;
    input->dims[0] = 1;
}

static void generate_frames_and_expected_outputs(runtime_harness *harness)
{
    fixture *f = harness->f;
    decrest_request *request;
    assert_ok(f, decrest_open(&(decrest_source){.path = "model.onnx"},
                              &OPTIONS(.units = STRINGS("cpu")), &harness->runtime, &f->err));
    assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));
    for (size_t frame_index = 0; frame_index < FRAME_COUNT; frame_index++) {
        for (size_t i = 0; i < ROW_WIDTH; i++)
            harness->frames[frame_index][i] = (float)(dc_random_uniform(&f->random) - 0.5);
        bind_frame(request->inputs, harness->frames[frame_index]);
        assert_ok(f, decrest_run(harness->runtime, request, &f->err));
        memcpy(harness->expected_outputs[frame_index], request->outputs->data, ROW_BYTES);
    }
    close_runtime(harness);
}

static const char *write_sample_file(const runtime_harness *harness)
{
    static unsigned file_count;
    const dc_type type = {.element = DC_FLOAT32, .rank = 2, .dims = {1, ROW_WIDTH}};
    dc_buffer contents = dc_npy_encode_header(harness->f->pool, &type, 1);
    dc_buffer_append(&contents, (dc_str){(const char *)harness->frames[0], ROW_BYTES});
    const char *path = dc_format(harness->f->pool, "frame%u.npy", file_count++);
    return write_test_file(harness->f, path, dc_buffer_get_str(&contents));
}

static runtime_harness *create_runtime_harness(fixture *f, const decrest_source *source)
{
    runtime_harness *harness = dc_pool_alloc_resource(f->pool, sizeof *harness, destroy_harness);
    harness->f = f;
    harness->source = *source;
    harness->tolerance = 1e-5;
    generate_frames_and_expected_outputs(harness);
    harness->sample_path = write_sample_file(harness);
    return harness;
}

runtime_harness *prepare_runtime(fixture *f, const char *description)
{
    dc_str model = build_test_model(f, description);
    write_test_file(f, "model.onnx", model);
    return create_runtime_harness(f, &(decrest_source){.bytes = model.data, .size = model.size});
}

decrest_status try_start_runtime(runtime_harness *harness, decrest_runtime_options options,
                                 decrest_error *err)
{
    decrest_runtime *runtime;
    options.no_cache = !options.cache_folder;
    if (!options.inputs.items)
        options.inputs = (decrest_strings){&harness->sample_path, 1};
    harness->submitted_count = harness->collected_count = 0;
    opening_harness = harness;
    decrest_status status = decrest_open(&harness->source, &options, &runtime, err);
    opening_harness = NULL;
    if (status != DECREST_OK) {
        replace_harness(harness, NULL);
        harness->runtime = NULL;
    }
    return status;
}

runtime_harness *start_runtime(runtime_harness *harness, decrest_runtime_options options)
{
    assert_ok(harness->f, try_start_runtime(harness, options, &harness->f->err));
    return harness;
}

runtime_harness *open_runtime_from_source(fixture *f, const decrest_source *source,
                                          decrest_runtime_options options)
{
    return start_runtime(create_runtime_harness(f, source), options);
}

runtime_harness *open_runtime(fixture *f, const char *description, decrest_runtime_options options)
{
    const char *path = write_test_file(f, "model.onnx", build_test_model(f, description));
    return open_runtime_from_source(f, &(decrest_source){.path = path}, options);
}

void check_output(runtime_harness *harness, const decrest_request *request, uint64_t frame_number)
{
    const float *actual = request->outputs->data;
    const float *expected = harness->expected_outputs[frame_number % FRAME_COUNT];
    for (size_t i = 0; i < ROW_WIDTH; i++)
        assert_near(actual[i], expected[i], harness->tolerance);
    char *end = harness->last_placement;
    for (size_t i = 0; i < request->span_count; i++)
        end += sprintf(end, "%s%s", i ? " " : "", request->spans[i].unit);
}

static decrest_request *prepare_next_request(runtime_harness *harness)
{
    fixture *f = harness->f;
    decrest_request *request;
    assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));
    float *frame = harness->frames[harness->submitted_count % FRAME_COUNT];
    harness->submitted_count++;
    if (request->inputs->data)
        memcpy(request->inputs->data, frame, ROW_BYTES);
    else
        bind_frame(request->inputs, frame);
    return request;
}

static void check_and_release(runtime_harness *harness, decrest_request *request)
{
    check_output(harness, request, harness->collected_count);
    harness->collected_count++;
    decrest_release(harness->runtime, request);
}

void submit_frame(runtime_harness *harness)
{
    fixture *f = harness->f;
    assert_ok(f, decrest_submit(harness->runtime, prepare_next_request(harness), &f->err));
}

void collect_frame(runtime_harness *harness)
{
    fixture *f = harness->f;
    decrest_request *request;
    assert_ok(f, decrest_collect(harness->runtime, TIMEOUT_S, &request, &f->err));
    check_and_release(harness, request);
}

void run_frame(runtime_harness *harness)
{
    fixture *f = harness->f;
    decrest_request *request = prepare_next_request(harness);
    assert_ok(f, decrest_run(harness->runtime, request, &f->err));
    check_and_release(harness, request);
}

decrest_span run_rows(runtime_harness *harness, size_t row_count)
{
    fixture *f = harness->f;
    decrest_request *request;
    float *rows = DC_NEW(f->pool, float, row_count *ROW_WIDTH);
    for (size_t i = 0; i < row_count; i++)
        memcpy(rows + i * ROW_WIDTH, harness->frames[0], ROW_BYTES);
    assert_ok(f, decrest_acquire(harness->runtime, 0, &request, &f->err));
    bind_frame(request->inputs, rows);
    request->inputs->dims[0] = (int64_t)row_count;
    request->inputs->size = row_count * ROW_BYTES;
    assert_ok(f, decrest_run(harness->runtime, request, &f->err));
    check_output(harness, request, 0);
    decrest_span span = request->spans[0];
    decrest_release(harness->runtime, request);
    return span;
}

void fill_pipeline(runtime_harness *harness, uint64_t end_count)
{
    size_t max_in_flight = harness->runtime->executor.request_count;
    while (harness->submitted_count < end_count &&
           harness->submitted_count - harness->collected_count < max_in_flight)
        submit_frame(harness);
}

void stream_frames(runtime_harness *harness, uint64_t frame_count)
{
    uint64_t end_count = harness->submitted_count + frame_count;
    while (harness->collected_count < end_count) {
        fill_pipeline(harness, end_count);
        collect_frame(harness);
    }
}

void run_until_placement(runtime_harness *harness, const char *expected_placement)
{
    double deadline_s = dc_now_s() + TIMEOUT_S;
    run_frame(harness);
    while (strcmp(harness->last_placement, expected_placement) != 0 && dc_now_s() < deadline_s) {
        sleep_s(1e-3);
        run_frame(harness);
    }
    assert_string_equal(harness->last_placement, expected_placement);
}

void pin_and_settle(runtime_harness *harness, decrest_strings units)
{
    fixture *f = harness->f;
    assert_ok(f, decrest_pin(harness->runtime, units, &f->err));
    settle_runtime(harness);
}

void settle_runtime(runtime_harness *harness)
{
    assert_ok(harness->f, decrest_settle(harness->runtime, TIMEOUT_S, &harness->f->err));
}

void unpin_and_settle(runtime_harness *harness)
{
    pin_and_settle(harness, (decrest_strings){0});
}

static void free_report(void *report_pointer)
{
    decrest_free(*(void **)report_pointer);
}

const decrest_runtime_report *get_report(runtime_harness *harness)
{
    fixture *f = harness->f;
    decrest_runtime_report **report = dc_pool_alloc_resource(f->pool, sizeof(void *), free_report);
    assert_ok(f, decrest_inspect(harness->runtime, report, &f->err));
    return *report;
}

const char *get_rejection_reason(runtime_harness *harness, const char *unit)
{
    const decrest_runtime_report *report = get_report(harness);
    for (size_t i = 0; i < report->tried_count; i++)
        if (report->tried[i].refusal && strcmp(report->tried[i].unit, unit) == 0)
            return report->tried[i].refusal;
    return "";
}

bool has_tuning_result(runtime_harness *harness, dc_regime regime)
{
    dc_runtime_lock(harness->runtime);
    bool is_valid = harness->runtime->tuner.results[regime].is_valid;
    dc_runtime_unlock(harness->runtime);
    return is_valid;
}

void wait_until_tuned(runtime_harness *harness, dc_regime regime)
{
    settle_runtime(harness);
    WAIT_UNTIL(has_tuning_result(harness, regime));
    settle_runtime(harness);
}
