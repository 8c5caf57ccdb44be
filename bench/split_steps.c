/* Times the internal steps of `decrest split` for split.py, and prints JSON. That command inserts
 * barriers to lower the NPU's peak current; a fence is a barrier that pauses the matrix unit.
 *
 *     schedule SCHEMATIC        reads the NPU schedule from the compiler's SCHEMATIC file
 *     steps MODEL SPECS         times each step that needs no compiler; writes four fences to SPECS
 *     rewrite MODEL SPECS OUT   inserts those fences, saves the model and reports the peak heap
 */
#include "base/clock.h"
#include "htp/schematic.h"
#include "htp/tagged_model.h"
#include "onnx/layers.h"
#include "onnx/stages.h"
#include "onnx/subgraph.h"
#include "onnx/write.h"
#include "ort/ort.h"
#include "ort/shapes.h"
#include "split/goal.h"

#include <limits.h>
#include <malloc.h>
#include <stdio.h>

enum { FENCE_COUNT = 4 };

#define TIME_STEP(name, call)                                                                      \
    do {                                                                                           \
        double start_s = dc_now_s();                                                               \
        DC_TRY(call);                                                                              \
        printf("\"%s\": %g, ", name, dc_now_s() - start_s);                                        \
    } while (0)

static decrest_status read_schedule(dc_pool *pool, char **arguments, decrest_error *err)
{
    dc_schedule schedule = {0};
    return dc_schematic_read(pool, arguments[0], DC_MAX_GRAPH_FIELDS, '@', &schedule, err);
}

/* Replaces the compiler: each matrix layer becomes one NPU operation, which takes no time. */
static decrest_status create_fake_schedule(dc_pool *pool, dc_baseline *baseline, decrest_error *err)
{
    const dc_model *model = baseline->model;
    baseline->soc_count = 1;
    DC_CHECK_ALLOC(baseline->compiled = DC_NEW(pool, dc_compilation, 1));
    DC_CHECK_ALLOC(baseline->loads = DC_NEW(pool, dc_load_estimate, 1));
    DC_CHECK_ALLOC(baseline->loads->spans = DC_NEW(pool, dc_time_span, model->nodes.count));
    baseline->compiled->model = model;
    for (uint32_t i = 0; i < model->nodes.count; i++)
        if (dc_node_has_op(&model->nodes.items[i], DC_MATRIX_OPS))
            DC_CHECK_ALLOC(
                DC_PUSH(pool, baseline->compiled->schedule.ops,
                        (dc_op){.unit = DC_HTP_MATRIX, .has_node_tag = true, .node_index = i}));
    return DECREST_OK;
}

static decrest_status extract_stages(dc_pool *pool, const dc_baseline *baseline, decrest_error *err)
{
    const dc_model *model = baseline->model, *subgraph;
    dc_stages stages;
    DC_TRY(dc_stages_find(pool, model, baseline->types, &stages, err));
    for (uint32_t stage_index = 0; stage_index < stages.count; stage_index++)
        DC_TRY(dc_stages_extract_subgraph(pool, model, model, baseline->types,
                                          (dc_index_span){stages.bounds + stage_index, 2},
                                          &subgraph, err));
    return DECREST_OK;
}

static decrest_status time_steps(dc_pool *pool, char **arguments, decrest_error *err)
{
    dc_device device;
    dc_baseline baseline = {.devices = &device};
    const dc_model *edited_model;
    dc_insertion_points points;
    DC_TRY(dc_ort_open(pool, NULL, &(const dc_ort *){NULL}, err));
    DC_TRY(dc_device_read(pool, NULL, &device, err));
    TIME_STEP("read", dc_model_open(pool, arguments[0], &baseline.model, err));
    TIME_STEP("shapes", dc_types_infer(pool, baseline.model, &baseline.types, err));
    TIME_STEP("hash", dc_model_add_to_digest(pool, baseline.model, &(dc_digest){0}, err));
    TIME_STEP("tag", dc_tagged_model_create(pool, baseline.model, &edited_model, err));
    DC_TRY(create_fake_schedule(pool, &baseline, err));
    TIME_STEP("insertion points", dc_insertion_points_find(pool, &baseline, &points, err));
    TIME_STEP("stages", extract_stages(pool, &baseline, err));

    dc_barrier_spec specs[FENCE_COUNT];
    size_t count = points.list.count < FENCE_COUNT ? points.list.count : FENCE_COUNT;
    for (size_t i = 0; i < count; i++) {
        const dc_insertion_point *point = &points.list.items[i * points.list.count / count];
        specs[i] = point->fence;
        specs[i].step_count = dc_insertion_point_count_steps(point, device.pause_s);
    }
    TIME_STEP("insert", dc_barriers_insert(pool, baseline.model, specs, count, &edited_model, err));
    return dc_write_temporary_file(
        pool, arguments[1], (dc_str){.data = (char *)specs, .size = count * sizeof *specs}, err);
}

static decrest_status rewrite_model(dc_pool *pool, char **arguments, decrest_error *err)
{
    /* Every block then comes from one heap that never shrinks, so its final size is its peak. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);

    const dc_model *model, *split_model;
    const dc_file *specs;
    dc_outputs outputs = {.pool = pool};
    DC_TRY(dc_model_open(pool, arguments[0], &model, err));
    DC_TRY(dc_file_map(pool, arguments[1], &specs, err));
    DC_TRY(dc_barriers_insert(pool, model, (const dc_barrier_spec *)specs->bytes.data,
                              specs->bytes.size / sizeof(dc_barrier_spec), &split_model, err));
    DC_TRY(dc_model_save(&outputs, split_model, arguments[2], err));
    DC_TRY(dc_outputs_commit(&outputs, err));
    printf("\"peak_heap_bytes\": %zu, ", mallinfo2().arena);
    return DECREST_OK;
}

static const struct {
    const char *name;
    int argument_count;
    decrest_status (*run)(dc_pool *pool, char **arguments, decrest_error *err);
} tasks[] = {
    {"schedule", 1, read_schedule}, {"steps", 2, time_steps}, {"rewrite", 3, rewrite_model}};

int main(int argc, char **argv)
{
    size_t i = 0;
    while (i < DC_ARRAY_SIZE(tasks) &&
           (argc != 2 + tasks[i].argument_count || strcmp(argv[1], tasks[i].name) != 0))
        i++;
    if (i == DC_ARRAY_SIZE(tasks)) {
        fputs("usage: bench_split_steps schedule SCHEMATIC | steps MODEL SPECS | "
              "rewrite MODEL SPECS OUT\n",
              stderr);
        return 2;
    }

    decrest_error err = {.status = DECREST_NO_MEMORY, .message = "out of memory"};
    double start_s = dc_now_s();
    dc_pool *pool = dc_pool_new(NULL);
    printf("{");
    bool has_succeeded = pool && tasks[i].run(pool, argv + 2, &err) == DECREST_OK;
    dc_pool_free(pool);
    printf("\"seconds\": %g}\n", dc_now_s() - start_s);
    if (!has_succeeded)
        fprintf(stderr, "%s\n", err.message);
    return !has_succeeded;
}
