#include "model/samples.h"

#include "base/directory.h"
#include "base/options.h"
#include "base/output.h"
#include "model/tensor.h"

static decrest_status report_dynamic_dims(dc_pool *pool, const dc_model *model, decrest_error *err)
{
    dc_string_list names;
    const char *list;
    DC_TRY(dc_model_list_dynamic_dims(pool, model, &names, err));
    if (!names.count)
        return DECREST_OK;
    DC_CHECK_ALLOC(list = dc_join_strings(pool, DC_STRINGS(names), "=N, "));
    return dc_fail(
        err, DECREST_BAD_ARGUMENT,
        "%s: the inputs have dynamic dimensions; set %s, or add one %s entry for each of: "
        "%s=N",
        model->path, DC_OPTION(inputs), DC_OPTION(dims), list);
}

/* Points into the mapped file if its element type and alignment allow that. */
static void *get_sample_data(dc_pool *pool, const dc_samples *samples, size_t input_index,
                             size_t sample_index, const dc_type *type)
{
    const dc_npy_array *array = &samples->arrays[input_index];
    size_t count = dc_type_count_elements(type), size = dc_element_get_size(type->element);
    if (array->data && array->type.element == type->element && (uintptr_t)array->data % size == 0)
        return (void *)(array->data + sample_index * count * size);
    void *data = dc_pool_alloc(pool, count, size);
    if (data && array->data)
        dc_samples_fill(samples, input_index, sample_index, data);
    else if (data)
        dc_samples_fill_with_type(samples, input_index, type, data);
    return data;
}

static decrest_status list_samples(const dc_call *call, const dc_model_info *info,
                                   decrest_error *err)
{
    const dc_samples *samples = &info->samples;
    bool has_files = info->file_sample_count > 0;
    size_t count = has_files ? samples->count : info->exact_shape_count;
    if (!count)
        return report_dynamic_dims(call->scratch_pool, info->model, err);

    decrest_tensor *tensor;
    DC_CHECK_ALLOC(
        tensor = dc_pool_alloc(call->result_pool, count, info->inputs.count * sizeof *tensor));
    *(decrest_samples *)call->result =
        (decrest_samples){.tensors = tensor, .tensors_each = info->inputs.count, .count = count};
    for (size_t sample = 0; sample < count; sample++) {
        for (size_t i = 0; i < info->inputs.count; i++) {
            const dc_tensor_info *input = &samples->inputs.items[i];
            const dc_type *type =
                has_files ? &input->type : &info->exact_shapes[sample].input_types[i];
            void *data;
            DC_CHECK_ALLOC(data = get_sample_data(call->result_pool, samples, i, sample, type));
            *tensor++ = dc_tensor_from_type(input->name, type, data);
        }
    }
    return DECREST_OK;
}

decrest_status dc_model_info_get_sample_inputs(const dc_model_info *info, decrest_samples **samples,
                                               decrest_error *err)
{
    dc_call call;
    *samples = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **samples, err));
    decrest_status status = list_samples(&call, info, err);
    *samples = dc_call_end(&call, status == DECREST_OK);
    return status;
}

typedef struct {
    const dc_model_info *info;
    const char *directory;
    const decrest_samples *outputs;
    dc_outputs files;
    dc_map used_stems;
} output_writer;

/* Converts `name` to a portable file name that no other output has. NULL when out of memory. */
static const char *create_file_stem(output_writer *writer, const char *name)
{
    static const char allowed_chars[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    char *stem = dc_format(writer->files.pool, "%.200s", name);
    for (char *cursor = stem; cursor && *cursor; cursor++)
        if (!strchr(allowed_chars, *cursor))
            *cursor = '_';
    while (stem && dc_map_get(&writer->used_stems, dc_str_from_cstr(stem)) != DC_NONE)
        stem = dc_format(writer->files.pool, "%s_", stem);
    return stem && dc_map_put(&writer->used_stems, dc_str_from_cstr(stem), 0) ? stem : NULL;
}

static decrest_status check_path(const output_writer *writer, const char *path, decrest_error *err)
{
    const dc_model *model = writer->info->model;
    dc_pool *pool = writer->files.pool;
    DC_TRY(dc_output_check_not_input(pool, path, model->path, err));
    for (size_t i = 0; i < model->source->data_files.count; i++)
        DC_TRY(dc_output_check_not_input(pool, path, model->source->data_files.items[i].path, err));
    for (size_t i = 0; i < writer->info->inputs.count; i++)
        DC_TRY(dc_output_check_not_input(pool, path, writer->info->samples.arrays[i].path, err));
    return DECREST_OK;
}

/* Writes `count` samples of one output, starting at `first`. */
static decrest_status write_file(output_writer *writer, const char *path,
                                 const decrest_tensor *first, size_t count, decrest_error *err)
{
    DC_CHECK_ALLOC(path);
    DC_TRY(check_path(writer, path, err));
    dc_type type = {.element = dc_element_from_name(first->type), .rank = (uint32_t)first->rank};
    if (!type.element)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: output \"%s\" is not a numeric tensor, so it cannot be saved", path,
                       first->name);
    memcpy(type.dims, first->dims, sizeof type.dims);
    dc_buffer header = dc_npy_encode_header(writer->files.pool, &type, count);
    dc_output *file;
    DC_CHECK_ALLOC(!header.has_failed);
    DC_TRY(dc_output_open(&writer->files, path, &file, err));
    DC_TRY(dc_output_write(file, dc_buffer_get_str(&header), NULL, err));
    for (size_t i = 0, size = dc_type_count_elements(&type) * first->element_size; i < count; i++)
        DC_TRY(dc_output_write(file, (dc_str){first[i * writer->outputs->tensors_each].data, size},
                               NULL, err));
    return DECREST_OK;
}

static decrest_status save_output(output_writer *writer, size_t output_index, decrest_error *err)
{
    dc_pool *pool = writer->files.pool;
    size_t stride = writer->outputs->tensors_each, count = writer->outputs->count;
    const char *stem, *path;
    DC_CHECK_ALLOC(
        stem = create_file_stem(
            writer, writer->info->graph_io[writer->info->inputs.count + output_index].info.name));
    DC_CHECK_ALLOC(path = dc_format(pool, "%s/%s.npy", writer->directory, stem));
    if (!count)
        return check_path(writer, path, err);

    const decrest_tensor *first = &writer->outputs->tensors[output_index];
    bool is_stackable = true;
    for (size_t i = 1; i < count; i++)
        is_stackable &=
            first[i * stride].rank == first->rank &&
            memcmp(first[i * stride].dims, first->dims, first->rank * sizeof(int64_t)) == 0;
    if (is_stackable)
        return write_file(writer, path, first, count, err);
    for (size_t i = 0; i < count; i++)
        DC_TRY(write_file(writer, dc_format(pool, "%s/%s.%zu.npy", writer->directory, stem, i),
                          &first[i * stride], 1, err));
    return DECREST_OK;
}

static decrest_status save_outputs(output_writer *writer, decrest_error *err)
{
    size_t output_count = writer->info->output_count;
    if (writer->outputs->count && writer->outputs->tensors_each != output_count)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: each sample has %zu tensors; expected all %zu outputs",
                       writer->info->model->path, writer->outputs->tensors_each, output_count);
    if (dc_path_exists(writer->directory) && !dc_path_is_directory(writer->directory))
        return dc_fail(err, DECREST_BAD_ARGUMENT, "%s: this is a file; name a directory",
                       writer->directory);
    if (writer->outputs->count)
        DC_TRY(dc_directory_create(writer->files.pool, writer->directory, err));
    for (size_t i = 0; i < output_count; i++)
        DC_TRY(save_output(writer, i, err));
    return dc_outputs_commit(&writer->files, err);
}

decrest_status dc_model_info_save_outputs(const dc_model_info *info, const char *directory,
                                          const decrest_samples *outputs, decrest_error *err)
{
    dc_pool *pool;
    DC_CHECK_ALLOC(pool = dc_pool_new(NULL));
    output_writer writer = {.info = info,
                            .directory = directory,
                            .outputs = outputs,
                            .files = {.pool = pool},
                            .used_stems = {.pool = pool}};
    decrest_status status = save_outputs(&writer, err);
    dc_pool_free(pool);
    return status;
}
