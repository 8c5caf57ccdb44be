/* A runtime under test, with small models, their expected outputs, and fault injection per unit.
 *
 * The runtime partitions a model into stages (subgraphs), and its plan places each on a compute
 * unit. Consecutive stages on one unit form a segment. To pin is to fix the placement; to settle is
 * to wait until profiling has finished and the plan is active. The unit "aux" is a second CPU unit.
 * In a report, `tried` lists the profiled segments, and `trouble` is a unit's last error. */
#ifndef TESTS_UNIT_RUNTIME_FIXTURE_H
#define TESTS_UNIT_RUNTIME_FIXTURE_H

#include "support.h"

#include "engine/state.h"

#include <stdatomic.h>

enum { ROW_WIDTH = 32, ROW_BYTES = ROW_WIDTH * sizeof(float), FRAME_COUNT = 7 };

/* For waits that are expected to succeed; only a failing test reaches it. */
#define TIMEOUT_S 120.0

/* Polls `condition`, and fails the test after TIMEOUT_S. */
#define WAIT_UNTIL(condition)                                                                      \
    for (double wait_end_s = dc_now_s() + TIMEOUT_S; !(condition); sleep_s(1e-3))                  \
        if (dc_now_s() > wait_end_s)                                                               \
    fail_at(__FILE__, __LINE__, "timeout while waiting for %s", #condition)

/* Five stages from "x" to "y". Two tensors cross some of the stage boundaries. */
#define FIVE_STAGES                                                                                \
    "weight w float32[32,32]; weight v float32[32,32]; weight u float32[32,32];"                   \
    "MatMul x w -> a @first; Tanh a -> b; MatMul b v -> c; Softmax c -> d; Add d b -> e;"          \
    "MatMul e u -> y @last; output y;"
#define STATIC_MODEL "input x float32[1,32];" FIVE_STAGES
#define DYNAMIC_MODEL "input x float32[n,32];" FIVE_STAGES
#define ONE_STAGE_MODEL "input x float32[1,32]; weight w float32[32,32]; MatMul x w -> y; output y"

#define OPTIONS(...) ((decrest_runtime_options){__VA_ARGS__})
#define NO_SAMPLE_FILES                                                                            \
    .inputs.items = (const char *[])                                                               \
    {                                                                                              \
        NULL                                                                                       \
    }
#define NO_SENSORS .governor.sysfs = "."
#define CPU_ONLY .units = STRINGS("cpu")
#define TWO_UNITS .units = STRINGS("cpu", "aux=cpu")

/* Unit indices under TWO_UNITS. Index 0 is always the CPU, which is also the fallback. */
enum { CPU_INDEX = DC_CPU_INDEX, AUX_INDEX };

enum { MAX_RUN_RECORD_COUNT = 4096, MAX_THREAD_COUNT = 8 };

/* One run of a session, including its injected delay. */
typedef struct {
    uint32_t unit_index;
    int thread_count;      /* the session's option; 0 is the default */
    uint32_t frame_index;  /* of its first input, or FRAME_COUNT if that is no frame */
    bool is_probe;         /* it profiles or checks, and serves no request */
    bool is_reference;     /* a probe that computes the CPU's reference values */
    bool has_low_priority; /* both its thread and its session's thread pool */
    double start_s, end_s;
} run_record;

/* In order of completion. Runs beyond its capacity are not recorded. */
typedef struct {
    const run_record *items;
    size_t count;
} run_log;

/* The model maps float32[1,32] to float32[1,32]. Freeing f->pool closes the runtime. */
typedef struct {
    fixture *f;
    decrest_source source;
    const char *sample_path;
    decrest_runtime *runtime;
    const dc_ort *ort;                              /* the runtime's */
    float frames[FRAME_COUNT][ROW_WIDTH];           /* inputs, used cyclically */
    float expected_outputs[FRAME_COUNT][ROW_WIDTH]; /* from the full model on the CPU */
    double tolerance;                               /* absolute, per element */
    uint64_t submitted_count, collected_count;
    char last_placement[256]; /* the last checked request's units, separated by spaces */

    /* Injected before each run of a session, whether it serves or profiles. Indexed by unit. */
    atomic_bool should_fail[DC_MAX_UNITS];
    atomic_bool should_block[DC_MAX_UNITS]; /* until it is cleared */
    atomic_int delays_us[DC_MAX_UNITS];
    atomic_uint corrupted_frame_masks[DC_MAX_UNITS]; /* by run_record.frame_index */

    atomic_int delays_by_thread_count_us[MAX_THREAD_COUNT + 1]; /* added to delays_us */
    atomic_bool should_block_session_creation;
    atomic_int blocked_count; /* of the threads that are blocked now */

    /* Read them with take_run_log(). */
    run_record run_records[MAX_RUN_RECORD_COUNT];
    size_t run_record_count;
} runtime_harness;

/* Builds `description` with build_test_model(), writes it to model.onnx, and opens that. The cache
 * is disabled unless options.cache_folder is set. Frame 0 is options.inputs, so that units can be
 * profiled before any request, unless that option is NO_SAMPLE_FILES. */
runtime_harness *open_runtime(fixture *f, const char *description, decrest_runtime_options options);

/* Like open_runtime(). model.onnx must exist, and compute the same function as `source`. */
runtime_harness *open_runtime_from_source(fixture *f, const decrest_source *source,
                                          decrest_runtime_options options);

/* The two halves of open_runtime(), so that faults can be set in between. The model is opened from
 * memory, and may be started again after close_runtime(). */
runtime_harness *prepare_runtime(fixture *f, const char *description);
runtime_harness *start_runtime(runtime_harness *harness, decrest_runtime_options options);

/* It does not assert, so any thread may call it. */
decrest_status try_start_runtime(runtime_harness *harness, decrest_runtime_options options,
                                 decrest_error *err);

void close_runtime(runtime_harness *harness);

/* Returns the runs that have ended since the previous call. The result is freed with f->pool. */
const run_log *take_run_log(runtime_harness *harness);

/* Points an input at one row of ROW_WIDTH values. */
void bind_frame(decrest_tensor *input, float *frame);

/* Compares the output with that expected for frame `frame_number`, and sets last_placement. */
void check_output(runtime_harness *harness, const decrest_request *request, uint64_t frame_number);

/* Each processes the next frame. collect_frame() and run_frame() call check_output(). */
void submit_frame(runtime_harness *harness);
void collect_frame(runtime_harness *harness);
void run_frame(runtime_harness *harness);

/* Runs `row_count` copies of frame 0 through a dynamic model. Returns the first span. */
decrest_span run_rows(runtime_harness *harness, size_t row_count);

/* Submits frames until every request is in flight, or submitted_count reaches `end_count`. */
void fill_pipeline(runtime_harness *harness, uint64_t end_count);

/* Processes `frame_count` frames, keeping the pipeline full. */
void stream_frames(runtime_harness *harness, uint64_t frame_count);

/* Runs frames until last_placement equals `expected_placement`. */
void run_until_placement(runtime_harness *harness, const char *expected_placement);

void settle_runtime(runtime_harness *harness);

bool has_tuning_result(runtime_harness *harness, dc_regime regime);

/* Waits until the tuner has a result for `regime`, and its plan is active. It needs a load. */
void wait_until_tuned(runtime_harness *harness, dc_regime regime);

/* Calls decrest_pin() and decrest_settle(). */
void pin_and_settle(runtime_harness *harness, decrest_strings units);

/* Restores automatic placement, and calls decrest_settle(). */
void unpin_and_settle(runtime_harness *harness);

/* Calls decrest_inspect(). The report is freed with f->pool. */
const decrest_runtime_report *get_report(runtime_harness *harness);

/* Returns the reason for the first rejected segment on `unit`, or "". */
const char *get_rejection_reason(runtime_harness *harness, const char *unit);

#endif
