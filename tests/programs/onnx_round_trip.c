/* Applies each kind of edit to models, for tests/cli/test_onnx_suite.py. For each MODEL argument,
 * it prints one line: the barrier and stage counts, or "error" and a message. It writes
 *
 *     MODEL.copy     the model after reading and saving it
 *     MODEL.split    with fences at up to MAX_BARRIER_COUNT valid insertion points
 *     MODEL.unsplit  MODEL.split after reading it and removing its barriers
 *     MODEL.stageN   each stage that dc_stages_find selects or, if there is only one, each half
 *
 * A barrier is a node group that idles the NPU's matrix unit, and a fence is a bit-exact barrier. A
 * stage is a consecutive range of nodes. The baseline is the model without barriers. */
#include "onnx/barriers.h"
#include "onnx/layers.h"
#include "onnx/stages.h"
#include "onnx/subgraph.h"
#include "onnx/write.h"
#include "ort/ort.h"
#include "ort/shapes.h"
#include "split/insertion_points.h"

#include <stdio.h>

enum { MAX_BARRIER_COUNT = 8 };

typedef struct {
    dc_pool *pool;
    const dc_model *model;
    const dc_type *types;
    size_t barrier_count;
    dc_stages stages;
} round_trip_context;

static decrest_status save_model(const round_trip_context *context, const dc_model *model,
                                 const char *suffix, const char **path, decrest_error *err)
{
    dc_outputs outputs = {.pool = context->pool, .is_temporary = true};
    DC_CHECK_ALLOC(suffix &&
                   (*path = dc_format(context->pool, "%s.%s", context->model->path, suffix)));
    DC_TRY(dc_model_save(&outputs, model, *path, err));
    return dc_outputs_commit(&outputs, err);
}

/* ONNX Runtime folds such a consumer into the Conv, so a fence between them changes the rounding.
 */
static bool is_folded_into_conv(const dc_model *model, const dc_tensor *tensor)
{
    const dc_node *consumer = dc_tensor_get_sole_consumer(model, tensor);
    return dc_node_has_op(dc_tensor_get_producer(model, tensor), "Conv") &&
           dc_node_has_op(consumer, "BatchNormalization");
}

/* Lists the tensors that are valid explicit insertion points, except the folded ones. */
static decrest_status list_tensors(const round_trip_context *context, const dc_baseline *baseline,
                                   dc_index_list *tensors, decrest_error *err)
{
    for (uint32_t index = 0, resolved_index; index < context->model->tensors.count; index++) {
        const char *name;
        DC_CHECK_ALLOC(name =
                           dc_str_copy(context->pool, context->model->tensors.items[index].name));
        if (dc_baseline_find_tensor(baseline, name, &resolved_index, err) == DECREST_OK &&
            resolved_index == index &&
            !is_folded_into_conv(context->model, &context->model->tensors.items[index]))
            DC_CHECK_ALLOC(DC_PUSH(context->pool, *tensors, index));
    }
    return DECREST_OK;
}

static decrest_status insert_and_remove_barriers(round_trip_context *context, decrest_error *err)
{
    dc_device device;
    dc_baseline baseline = {.model = context->model, .types = context->types, .devices = &device};
    dc_compilation compilation = {.model = context->model};
    dc_insertion_points points = {0};
    dc_index_list tensors = {0};
    DC_TRY(dc_device_read(context->pool, NULL, &device, err));
    DC_TRY(dc_layer_index_create(context->pool, context->model, &compilation, &device,
                                 &points.layer_index, err));
    DC_TRY(list_tensors(context, &baseline, &tensors, err));

    dc_barrier_spec specs[MAX_BARRIER_COUNT];
    context->barrier_count = tensors.count < MAX_BARRIER_COUNT ? tensors.count : MAX_BARRIER_COUNT;
    for (uint32_t i = 0; i < context->barrier_count; i++) {
        uint32_t tensor = tensors.items[(i + 1) * tensors.count / context->barrier_count - 1];
        DC_TRY(dc_insertion_points_add(context->pool, &baseline,
                                       (dc_explicit_point){.tensor = tensor}, &points, err));
        specs[i] = points.list.items[i].fence;
        specs[i].step_count = (i + 1) % 2;
    }

    const dc_model *edited_model;
    const char *path;
    DC_TRY(dc_barriers_insert(context->pool, context->model, specs, context->barrier_count,
                              &edited_model, err));
    DC_TRY(save_model(context, edited_model, "split", &path, err));
    DC_TRY(dc_model_open(context->pool, path, &edited_model, err));
    DC_TRY(dc_barriers_remove(context->pool, edited_model, &edited_model, err));
    return save_model(context, edited_model, "unsplit", &path, err);
}

/* Cuts at the middle node if possible. Few test models are long enough for dc_stages_find to cut.
 */
static decrest_status cut_in_half(round_trip_context *context, decrest_error *err)
{
    uint32_t count = (uint32_t)context->model->nodes.count, middle = count / 2;
    dc_index_list first_outputs, second_outputs;
    DC_TRY(
        dc_node_range_list_outputs(context->pool, context->model, 0, middle, &first_outputs, err));
    DC_TRY(dc_node_range_list_outputs(context->pool, context->model, middle, count, &second_outputs,
                                      err));
    bool can_cut = first_outputs.count && second_outputs.count;
    for (size_t i = 0; i < first_outputs.count; i++)
        can_cut &= context->types[first_outputs.items[i]].element != DC_UNKNOWN;
    if (can_cut)
        context->stages = (dc_stages){.bounds = {0, middle, count}, .count = 2};
    return DECREST_OK;
}

static decrest_status run_round_trip(round_trip_context *context, const char *path,
                                     decrest_error *err)
{
    DC_CHECK_ALLOC(context->pool);
    DC_TRY(dc_model_open(context->pool, path, &context->model, err));
    DC_TRY(save_model(context, context->model, "copy", &path, err));
    DC_TRY(dc_types_infer(context->pool, context->model, &context->types, err));
    DC_TRY(insert_and_remove_barriers(context, err));
    DC_TRY(dc_stages_find(context->pool, context->model, context->types, &context->stages, err));
    if (context->stages.count == 1)
        DC_TRY(cut_in_half(context, err));
    for (uint32_t stage = 0; stage < context->stages.count; stage++) {
        const dc_model *subgraph;
        dc_index_span bounds = {context->stages.bounds + stage, 2};
        DC_TRY(dc_stages_extract_subgraph(context->pool, context->model, context->model,
                                          context->types, bounds, &subgraph, err));
        DC_TRY(
            save_model(context, subgraph, dc_format(context->pool, "stage%u", stage), &path, err));
    }
    return DECREST_OK;
}

int main(int argc, char **argv)
{
    decrest_error err = {DECREST_NO_MEMORY, "out of memory"};
    dc_pool *pool = dc_pool_new(NULL);
    const dc_ort *ort; /* stays open, so that its environment is created only once */
    bool is_ready = pool && dc_ort_open(pool, NULL, &ort, &err) == DECREST_OK;
    for (int i = 1; is_ready && i < argc; i++) {
        round_trip_context context = {.pool = dc_pool_new(pool)};
        if (run_round_trip(&context, argv[i], &err) == DECREST_OK)
            printf("%zu %u\n", context.barrier_count, context.stages.count);
        else
            printf("error %s\n", err.message);
        dc_pool_free(context.pool);
    }
    if (!is_ready)
        fprintf(stderr, "%s\n", err.message);
    dc_pool_free(pool);
    return !is_ready;
}
