#include "model/model_info.h"

#include "base/options.h"
#include "onnx/barriers.h"
#include "onnx/random_ops.h"
#include "onnx/snapshot.h"
#include "onnx/zero_tensors.h"
#include "ort/ort_format_wrapper.h"

#define QUANTIZED_OPS                                                                              \
    "QuantizeLinear DequantizeLinear MatMulNBits DynamicQuantizeLinear QLinearConv QLinearMatMul"

static decrest_status map_source(dc_pool *pool, const decrest_source *source, const dc_file **file,
                                 decrest_error *err)
{
    const char *name = source->path ? source->path : "model";
    if (source->bytes) {
        dc_file memory_file = {.path = dc_format(pool, "%s", name),
                               .bytes = {source->bytes, source->size},
                               .descriptor = -1};
        DC_CHECK_ALLOC(memory_file.path);
        DC_CHECK_ALLOC(*file = dc_pool_copy(pool, &memory_file, 1, sizeof memory_file));
        return DECREST_OK;
    }
    if (source->has_descriptor)
        return dc_file_map_range(pool, name, source->descriptor, source->offset, source->size, file,
                                 err);
    DC_REQUIRE(source->path, "%s", "the source has no model; set its path, bytes or descriptor");
    return dc_file_map(pool, source->path, file, err);
}

/* `fallback_path` may be NULL. */
static decrest_status open_contexts(dc_pool *pool, const char *fallback_path, dc_model_info *info,
                                    decrest_error *err)
{
    const dc_file *file;
    dc_pool *scratch_pool;
    info->model = info->opened_model;
    DC_TRY(dc_context_variants_open(pool, info->opened_model, info->contexts, err));
    if (!fallback_path)
        return DECREST_OK;
    DC_TRY(dc_file_map(pool, fallback_path, &file, err));
    DC_TRY(dc_snapshot_open(pool, file, &info->model, err));
    if (!dc_model_find_context_node(info->model))
        DC_TRY(dc_barriers_remove(pool, info->model, &info->model, err));
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_TRY(dc_context_model_check_source(scratch_pool, info->opened_model, info->model, err));
    dc_pool_free(scratch_pool);
    return DECREST_OK;
}

static decrest_status open_variants(dc_pool *pool, const char *fallback_path, dc_model_info *info,
                                    decrest_error *err)
{
    const dc_model *model = info->opened_model;
    bool is_precompiled = dc_model_find_context_node(model) != NULL;
    info->has_source = !is_precompiled || fallback_path;
    if (is_precompiled)
        return open_contexts(pool, fallback_path, info, err);
    DC_REQUIRE(!fallback_path,
               "%s: it is not a precompiled context model, so the CPU can run it; omit %s",
               model->path, DC_OPTION(fallback_path));
    DC_TRY(dc_barriers_remove(pool, model, &info->model, err));
    info->split_model = info->model == model ? NULL : model;
    return DECREST_OK;
}

static decrest_status read_model(dc_pool *pool, const decrest_source *source,
                                 const decrest_runtime_options *options, dc_model_info *info,
                                 decrest_error *err)
{
    const dc_file *file;
    DC_TRY(map_source(pool, source, &file, err));
    DC_TRY(dc_wrap_ort_format(pool, options->session_options, &file, err));
    DC_TRY(dc_snapshot_open(pool, file, &info->opened_model, err));
    DC_TRY(open_variants(pool, options->fallback_path, info, err));

    const dc_model *model = info->model;
    for (size_t n = 0; n < model->nodes.count; n++)
        info->is_quantized |= dc_node_has_op(&model->nodes.items[n], QUANTIZED_OPS);
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        info->is_half |=
            field->number == DC_GRAPH_INITIALIZER &&
            dc_wire_get_field(field->payload, DC_TENSOR_DATA_TYPE).integer == DC_FLOAT16;
    }
    DC_TRY(dc_model_find_random_nodes(pool, model, &info->is_random_node, err));
    DC_TRY(dc_model_find_zero_tensors(pool, model, &info->is_zero_tensor, err));
    DC_TRY(dc_model_list_inputs_of_any_type(pool, model, &info->inputs, err));
    info->is_static = true;
    for (size_t i = 0; i < info->inputs.count; i++)
        info->is_static &= dc_type_is_static(&info->inputs.items[i].type);
    return DECREST_OK;
}

static decrest_status add_exact_shape(dc_pool *pool, dc_model_info *info, decrest_strings dims,
                                      decrest_error *err)
{
    DC_REQUIRE(info->exact_shape_count < DC_MAX_EXACT_SHAPES,
               "%s describes over %d shapes, and each needs a compilation; list fewer sizes",
               DC_OPTION(dims), DC_MAX_EXACT_SHAPES);
    dc_exact_shape *shape = &info->exact_shapes[info->exact_shape_count++];
    dc_pool *scratch_pool;
    const dc_model *static_model;
    dc_tensor_info_list inputs;
    dc_type *types;
    shape->dims.count = dims.count;
    DC_CHECK_ALLOC(shape->dims.items = dc_pool_copy(pool, dims.items, dims.count, sizeof(char *)));
    DC_CHECK_ALLOC(shape->input_types = types = DC_NEW(pool, dc_type, info->inputs.count));
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_TRY(dc_model_bind_dims(scratch_pool, info->model, dims, &static_model, err));
    DC_TRY(dc_model_list_inputs(scratch_pool, static_model, &inputs, err));
    bool is_context_shape = info->has_context_shape;
    for (size_t i = 0; i < inputs.count; i++) {
        types[i] = inputs.items[i].type;
        is_context_shape &= dc_type_equal(&types[i], &info->exact_shapes[0].input_types[i]);
    }
    info->exact_shape_count -= is_context_shape;
    dc_pool_free(scratch_pool);
    return DECREST_OK;
}

/* A context model with static inputs fixes the dynamic dimensions of its source. */
static decrest_status add_context_shape(dc_pool *pool, dc_model_info *info, decrest_error *err)
{
    dc_tensor_info_list inputs;
    dc_string_list dims;
    DC_TRY(dc_model_list_inputs_of_any_type(pool, info->opened_model, &inputs, err));
    for (size_t i = 0; i < inputs.count; i++)
        if (!dc_type_is_static(&inputs.items[i].type))
            return DECREST_OK;
    DC_TRY(dc_model_infer_dims(pool, info->model, &inputs, &dims, err));
    DC_TRY(add_exact_shape(pool, info, DC_STRINGS(dims), err));
    info->has_context_shape = true;
    return DECREST_OK;
}

/* Adds each combination of the sizes in size_lists.items[index] and the later entries, which are
 * "NAME=N,N,...". `dims` holds the selected "NAME=N" of the earlier entries. */
static decrest_status add_combinations(dc_pool *pool, dc_model_info *info,
                                       decrest_strings size_lists, size_t index, const char **dims,
                                       decrest_error *err)
{
    if (index == size_lists.count)
        return add_exact_shape(pool, info, (decrest_strings){dims, index}, err);
    const char *entry = size_lists.items[index], *equals_sign = strrchr(entry, '=');
    dc_str name = equals_sign ? dc_str_from_range(entry, equals_sign) : dc_str_from_cstr(entry);
    dc_str sizes = dc_str_from_cstr(equals_sign ? equals_sign + 1 : "");
    do {
        dc_str size = dc_str_trim(dc_str_consume_token(&sizes, ','));
        DC_CHECK_ALLOC(dims[index] =
                           dc_format(pool, "%.*s=%.*s", DC_STR_ARG(name), DC_STR_ARG(size)));
        DC_TRY(add_combinations(pool, info, size_lists, index + 1, dims, err));
    } while (sizes.size);
    return DECREST_OK;
}

/* A size that all exact shapes share applies to the files too, so that a file can stack its samples
 * along a batch dimension of 1. */
static decrest_status open_samples(dc_pool *pool, dc_model_info *info, decrest_strings files,
                                   decrest_error *err)
{
    dc_tensor_info_list *inputs = &info->samples.inputs;
    dc_declaration_list declarations = {0};
    DC_TRY(dc_model_list_inputs_of_any_type(pool, info->model, inputs, err));
    DC_TRY(dc_model_append_declarations(pool, info->model, DC_REQUIRED_INPUTS, &declarations, err));
    for (size_t i = 0; files.count && i < inputs->count; i++) {
        const dc_declaration *declaration = &declarations.items[i];
        DC_REQUIRE(declaration->shape.element,
                   "%s: input \"%s\" is not a numeric tensor, so it cannot be read from a file; "
                   "omit %s",
                   info->model->path, declaration->name, DC_OPTION(inputs));
        inputs->items[i].type = declaration->shape;
        if (!declaration->has_rank)
            inputs->items[i].type.rank = DC_UNDECLARED_RANK;
    }
    for (size_t i = 0; info->exact_shape_count && i < inputs->count; i++) {
        dc_type *type = &inputs->items[i].type;
        *type = info->exact_shapes[0].input_types[i];
        for (size_t s = 1; s < info->exact_shape_count; s++)
            for (uint32_t axis = 0; axis < type->rank; axis++)
                if (type->dims[axis] != info->exact_shapes[s].input_types[i].dims[axis])
                    type->dims[axis] = -1;
    }
    DC_TRY(dc_samples_read(pool, info->model, files, &info->samples, err));
    info->file_sample_count = files.count ? info->samples.count : 0;
    return DECREST_OK;
}

decrest_status dc_model_info_open(dc_pool *pool, const decrest_source *source,
                                  const decrest_runtime_options *options, dc_model_info *info,
                                  decrest_error *err)
{
    const char **dims;
    *info = (dc_model_info){0};
    DC_TRY(read_model(pool, source, options, info, err));
    if (dc_model_info_get_context(info))
        DC_TRY(add_context_shape(pool, info, err));
    DC_CHECK_ALLOC(dims = DC_NEW(pool, const char *, options->dims.count));
    if (info->is_static || options->dims.count)
        DC_TRY(add_combinations(pool, info, options->dims, 0, dims, err));
    return open_samples(pool, info, options->inputs, err);
}

/* Takes the type of `output` from an earlier entry of `graph_io`, or else from the runner. */
static void resolve_output(const dc_runner *runner, const dc_graph_io *graph_io,
                           dc_graph_io *output)
{
    for (const dc_graph_io *earlier = graph_io; earlier < output; earlier++) {
        if (earlier->tensor_index == output->tensor_index) {
            *output = *earlier;
            output->is_alias = true;
            return;
        }
    }
    for (size_t i = runner->input_count; i < runner->tensor_count; i++) {
        const dc_type *type = &runner->types[i];
        if (runner->tensors[i] != output->tensor_index || !type->element)
            continue;
        output->info.type = *type;
        output->declaration = (dc_declaration){.name = output->info.name,
                                               .kind = DC_KIND_TENSOR,
                                               .data_type = (int)type->element,
                                               .has_rank = true,
                                               .shape = *type};
    }
}

decrest_status dc_model_info_set_graph_io(dc_pool *pool, dc_model_info *info,
                                          const dc_runner *cpu_runner, decrest_error *err)
{
    dc_declaration_list declarations = {0};
    dc_graph_io *graph_io;
    DC_TRY(dc_model_append_declarations(pool, info->model, DC_REQUIRED_INPUTS, &declarations, err));
    DC_TRY(dc_model_append_declarations(pool, info->model, DC_GRAPH_OUTPUTS, &declarations, err));
    size_t input_count = info->inputs.count, output_end = declarations.count;
    DC_TRY(
        dc_model_append_declarations(pool, info->model, DC_OVERRIDABLE_INPUTS, &declarations, err));
    DC_CHECK_ALLOC(graph_io = DC_NEW(pool, dc_graph_io, declarations.count));
    for (size_t i = 0; i < declarations.count; i++) {
        dc_graph_io *io = &graph_io[i];
        io->declaration = declarations.items[i];
        io->info = i < input_count ? info->inputs.items[i]
                                   : (dc_tensor_info){.name = io->declaration.name};
        io->tensor_index = dc_map_get(&info->model->tensor_ids, dc_str_from_cstr(io->info.name));
        if (i >= input_count && i < output_end)
            resolve_output(cpu_runner, graph_io, io);
    }
    info->graph_io = graph_io;
    info->output_count = output_end - input_count;
    info->overridable_count = declarations.count - output_end;
    return DECREST_OK;
}
