/* Fuzzes the ONNX reader and every edit that does not need ONNX Runtime. An input that starts with
 * the .npy magic byte goes to the sample reader instead.
 *
 * The edits extract stages (node ranges), and insert and remove barriers: node groups that idle the
 * NPU's matrix unit, either bit-exact (a fence) or a quantize-dequantize (Q-DQ) pair. The baseline
 * is the model without barriers. */
#include "driver/target.h"

#include "chain.h"
#include "htp/tagged_model.h"
#include "onnx/barriers.h"
#include "onnx/content_digest.h"
#include "onnx/context_model.h"
#include "onnx/declaration.h"
#include "onnx/layers.h"
#include "onnx/random_ops.h"
#include "onnx/samples.h"
#include "onnx/stages.h"
#include "onnx/subgraph.h"
#include "onnx/weights.h"
#include "onnx/write.h"
#include "onnx/zero_tensors.h"
#include "ort/session_weights.h"
#include "split/insertion_points.h"

#include <stdio.h>

#define DATA_FILE "w.bin"

static const dc_type DEFAULT_TYPE = {.element = DC_FLOAT32, .rank = 4, .dims = {1, 40, 24, 2}};

/* An edit of a valid model may fail only for lack of memory or on an I/O error. */
static decrest_status check_edit_status(decrest_status status)
{
    FUZZ_CHECK(status == DECREST_OK || status == DECREST_NO_MEMORY || status == DECREST_IO);
    return status;
}

/* Checks that serializing and reading `model` again preserves it. */
static decrest_status check_serialization(dc_pool *pool, const dc_model *model, decrest_error *err)
{
    dc_file *file;
    const dc_model *reread_model;
    dc_str bytes;
    DC_CHECK_ALLOC(file = dc_pool_copy(pool, &(dc_file){.path = model->path, .descriptor = -1}, 1,
                                       sizeof *file));
    DC_TRY(dc_model_serialize(pool, model, &file->bytes, err));
    DC_TRY(dc_model_read(pool, file, &reread_model, err));
    DC_TRY(dc_model_serialize(pool, reread_model, &bytes, err));
    FUZZ_CHECK(reread_model->nodes.count == model->nodes.count);
    FUZZ_CHECK(reread_model->tensors.count == model->tensors.count);
    FUZZ_CHECK(dc_str_equal(bytes, file->bytes));
    return DECREST_OK;
}

static decrest_status extract_stages(dc_pool *pool, const dc_model *model, const dc_type *types,
                                     decrest_error *err)
{
    dc_stages stages;
    DC_TRY(dc_stages_find(pool, model, types, &stages, err));
    FUZZ_CHECK(stages.count >= 1 && stages.count <= DC_MAX_STAGES);
    for (uint32_t i = 0; i < stages.count; i++) {
        const dc_model *subgraph;
        DC_TRY(dc_stages_extract_subgraph(pool, model, model, types,
                                          (dc_index_span){stages.bounds + i, 2}, &subgraph, err));
        FUZZ_CHECK(dc_model_estimate_weight_bytes(subgraph) >= 0);
    }
    return DECREST_OK;
}

/* Replaces the NPU's compiler: each Conv or matrix product gets three ops of 1 ms, which is long
 * enough for insertion points between its rows. */
static decrest_status create_fake_schedule(dc_pool *pool, dc_baseline *baseline, decrest_error *err)
{
    dc_schedule *schedule = &baseline->compiled->schedule;
    for (uint32_t n = 0; n < baseline->model->nodes.count; n++)
        for (int i = 0; i < 3 && dc_node_has_op(&baseline->model->nodes.items[n], DC_MATRIX_OPS);
             i++)
            DC_CHECK_ALLOC(DC_PUSH(
                pool, schedule->ops,
                (dc_op){.unit = DC_HTP_MATRIX, .has_node_tag = true, .node_index = n, .macs = 1}));
    DC_CHECK_ALLOC(baseline->loads->spans = DC_NEW(pool, dc_time_span, schedule->ops.count));
    for (size_t i = 0; i < schedule->ops.count; i++)
        baseline->loads->spans[i] =
            (dc_time_span){.start_s = (double)i * 1e-3, .end_s = (double)(i + 1) * 1e-3};
    return DECREST_OK;
}

/* Inserts the barriers, and checks that they are found and removed again. */
static decrest_status check_round_trip(dc_pool *pool, const dc_model *model,
                                       const dc_barrier_spec *specs, size_t count,
                                       decrest_error *err)
{
    const dc_model *split, *unsplit;
    dc_barriers barriers;
    DC_TRY(dc_barriers_insert(pool, model, specs, count, &split, err));
    DC_TRY(dc_barriers_find(pool, split, &barriers, err));
    FUZZ_CHECK(barriers.count == count);
    for (size_t i = 0; i < count; i++) {
        const dc_barrier *barrier = &barriers.items[i];
        bool is_fence = specs[i].kind != DC_QDQ_PAIR;
        FUZZ_CHECK(dc_str_equal(split->tensors.items[barrier->tensor].name,
                                model->tensors.items[specs[i].tensor].name));
        FUZZ_CHECK(barrier->is_fence == is_fence);
        FUZZ_CHECK(barrier->first_row == (is_fence ? specs[i].first_row : 0));
        DC_TRY(dc_tensor_describe(pool, model, specs[i].tensor, &(decrest_place){0}, err));
    }
    DC_TRY(dc_barriers_remove(pool, split, &unsplit, err));
    dc_str original_bytes, restored_bytes;
    DC_TRY(dc_model_serialize(pool, model, &original_bytes, err));
    DC_TRY(dc_model_serialize(pool, unsplit, &restored_bytes, err));
    FUZZ_CHECK(unsplit->nodes.count == model->nodes.count &&
               restored_bytes.size <= original_bytes.size);
    FUZZ_CHECK(unsplit->tensors.count == model->tensors.count);

    /* Either model may be given as the source of a context model. */
    dc_digest original_digest, restored_digest;
    DC_TRY(dc_model_compute_content_digest(pool, model, &original_digest, err));
    DC_TRY(dc_model_compute_content_digest(pool, unsplit, &restored_digest, err));
    FUZZ_CHECK(dc_digest_is_equal(original_digest, restored_digest));
    return DECREST_OK;
}

/* Tests fences at the first insertion points, then a fence and a Q-DQ pair at an explicit point
 * before the last node. */
static decrest_status insert_and_remove_barriers(dc_pool *pool, const dc_model *model,
                                                 const dc_type *types, decrest_error *err)
{
    dc_device device;
    dc_baseline baseline = {.model = model,
                            .types = types,
                            .soc_count = 1,
                            .devices = &device,
                            .compiled = &(dc_compilation){.model = model},
                            .loads = &(dc_load_estimate){0}};
    dc_insertion_points points;
    dc_barrier_spec specs[4];
    size_t count = 0;
    DC_TRY(dc_device_read(pool, NULL, &device, err));
    DC_TRY(create_fake_schedule(pool, &baseline, err));
    DC_TRY(dc_insertion_points_find(pool, &baseline, &points, err));
    for (; count < points.list.count && count < DC_ARRAY_SIZE(specs); count++)
        specs[count] = points.list.items[count].fence;
    if (count)
        DC_TRY(check_round_trip(pool, model, specs, count, err));

    const dc_node *last_node = dc_node_range_find_last(model, 0, (uint32_t)model->nodes.count);
    const dc_tensor *input = last_node ? dc_node_get_input(model, last_node, 0) : NULL;
    const dc_node *producer = dc_tensor_get_producer(model, input);
    const char *name;
    uint32_t tensor_index;
    DC_CHECK_ALLOC(name = producer ? dc_str_copy(pool, producer->name) : "");
    if (dc_baseline_find_tensor(&baseline, name, &tensor_index, err) != DECREST_OK)
        return DECREST_OK;
    DC_TRY(dc_insertion_points_add(pool, &baseline, (dc_explicit_point){.tensor = tensor_index},
                                   &points, err));
    specs[0] = points.list.items[points.list.count - 1].fence;
    specs[0].step_count = 1;
    DC_TRY(check_round_trip(pool, model, specs, 1, err));
    specs[0].kind = DC_QDQ_PAIR;
    specs[0].high = 1;
    return check_round_trip(pool, model, specs, 1, err);
}

static decrest_status apply_edits(dc_pool *pool, const dc_model *model, decrest_error *err)
{
    dc_type *types;
    DC_CHECK_ALLOC(types = DC_NEW(pool, dc_type, model->tensors.count));
    for (size_t t = 0; t < model->tensors.count; t++)
        types[t] = DEFAULT_TYPE;
    DC_TRY(extract_stages(pool, model, types, err));
    return insert_and_remove_barriers(pool, model, types, err);
}

/* Creates DATA_FILE, the only external data file that a fuzzed model can rely on. */
static void create_data_file(void)
{
    FILE *file = dc_path_exists(DATA_FILE) ? NULL : fopen(DATA_FILE, "wb");
    if (file) {
        fprintf(file, "%64s", "");
        fclose(file);
    }
}

static decrest_status exercise_contexts(dc_pool *pool, const dc_model *model, decrest_error *err)
{
    const dc_context_model *variants[2];
    const dc_model *source;
    dc_tensor_info_list inputs;
    DC_TRY(dc_context_variants_open(pool, model, variants, err));
    FUZZ_CHECK(variants[false] || variants[true]);
    for (size_t i = 0; i < DC_ARRAY_SIZE(variants); i++)
        if (variants[i] && variants[i]->error.status == DECREST_OK)
            DC_TRY(dc_context_model_check_files(pool, variants[i], err));
    DC_TRY(build_chain_model(pool, &source, err));
    DC_TRY(dc_model_list_inputs_of_any_type(pool, model, &inputs, err));
    DC_TRY(dc_model_infer_dims(pool, source, &inputs, &(dc_string_list){0}, err));
    return dc_context_model_check_source(pool, model, source, err);
}

/* `original_model` is the same file, read without a snapshot. */
static decrest_status exercise_snapshot(dc_pool *pool, const dc_file *file,
                                        const dc_model *original_model, decrest_error *err)
{
    const dc_model *model;
    dc_digest digest, expected_digest;
    const bool *is_random, *is_zero;
    dc_session_weights weights;
    DC_TRY(dc_snapshot_open(pool, file, &model, err));
    DC_TRY(dc_model_find_random_nodes(pool, model, &is_random, err));
    DC_TRY(dc_model_find_zero_tensors(pool, model, &is_zero, err));
    DC_TRY(dc_model_compute_content_digest(pool, original_model, &expected_digest, err));
    DC_TRY(dc_model_compute_content_digest(pool, model, &digest, err));
    FUZZ_CHECK(dc_digest_is_equal(digest, expected_digest));
    DC_TRY(dc_model_list_inputs_of_any_type(pool, model, &(dc_tensor_info_list){0}, err));
    return dc_session_weights_extract(pool, model, &weights, &model, err);
}

static decrest_status exercise_model(dc_pool *pool, const dc_file *file, decrest_error *err)
{
    const dc_model *model, *derived_model;
    create_data_file();
    DC_TRY(dc_model_read(pool, file, &model, err));
    DC_TRY(check_edit_status(exercise_snapshot(pool, file, model, err)));
    if (dc_model_find_context_node(model))
        return exercise_contexts(pool, model, err);
    DC_TRY(check_edit_status(check_serialization(pool, model, err)));
    DC_TRY(check_edit_status(dc_model_add_to_digest(pool, model, &(dc_digest){0}, err)));
    const uint64_t *offsets;
    DC_CHECK_ALLOC(offsets = DC_NEW(pool, uint64_t, model->source->data_files.count));
    DC_TRY(check_edit_status(
        dc_weights_relocate(pool, model, DATA_FILE, offsets, &derived_model, err)));

    DC_TRY(dc_barriers_remove(pool, model, &model, err));
    DC_TRY(check_edit_status(apply_edits(pool, model, err)));
    DC_TRY(dc_tagged_model_create(pool, model, &derived_model, err));
    DC_TRY(dc_model_list_outputs(pool, model, &(dc_string_list){0}, err));
    DC_TRY(dc_model_bind_all_dims(pool, model, 2, &derived_model, err));
    DC_TRY(check_edit_status(
        dc_model_list_inputs(pool, derived_model, &(dc_tensor_info_list){0}, err)));
    const char *dims[] = {"n=2"};
    return dc_model_bind_dims(pool, model, (decrest_strings){dims, 1}, &derived_model, err);
}

/* Reads the file for float, integer and bool inputs, with static and dynamic shapes, until one
 * matches. */
static decrest_status exercise_samples(dc_pool *pool, const char *path, decrest_error *err)
{
    static const dc_type types[] = {
        {.element = DC_FLOAT16, .rank = 2, .dims = {1, 3}},
        {.element = DC_FLOAT32, .rank = 2, .dims = {-1, 2}},
        {.element = DC_INT8, .rank = 1, .dims = {-1}},
        {.element = DC_BOOL},
    };
    decrest_status status = DECREST_OK;
    for (size_t i = 0; i < DC_ARRAY_SIZE(types) && status != DECREST_NO_MEMORY; i++) {
        dc_tensor_info info = {"x", types[i]};
        dc_samples samples = {.inputs = {.items = &info, .count = 1}};
        status = dc_samples_read(pool, &(dc_model){.path = "model"}, (decrest_strings){&path, 1},
                                 &samples, err);
        if (status != DECREST_OK)
            continue;
        void *data;
        size_t size = dc_element_get_size(info.type.element);
        FUZZ_CHECK(samples.count > 0 && dc_type_is_static(&info.type));
        DC_CHECK_ALLOC(data = dc_pool_alloc(pool, dc_type_count_elements(&info.type), size));
        dc_samples_fill(&samples, 0, samples.count - 1, data);
        dc_samples_fill_with_type(&samples, 0, &info.type, data);
        dc_samples_add_to_digest(&samples, &(dc_digest){0});
        return DECREST_OK;
    }
    return status;
}

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    const dc_file *file;
    DC_TRY(dc_file_map(pool, path, &file, err));
    return dc_str_has_prefix(file->bytes, "\x93") ? exercise_samples(pool, path, err)
                                                  : exercise_model(pool, file, err);
}
