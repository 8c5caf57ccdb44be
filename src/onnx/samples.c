#include "onnx/samples.h"

#include "base/options.h"
#include "base/random.h"

#include <math.h>

/* If *path is "INPUT=PATH", removes the prefix and returns that input's index. Otherwise returns
 * the first input without an array, or inputs.count if there is none. */
static size_t select_input(const dc_samples *samples, const char **path)
{
    for (size_t i = 0; i < samples->inputs.count; i++) {
        dc_str suffix = dc_str_from_cstr(*path);
        if (dc_str_consume_prefix(&suffix, samples->inputs.items[i].name) &&
            dc_str_consume_prefix(&suffix, "=")) {
            *path = suffix.data;
            return i;
        }
    }
    size_t index = 0;
    while (index < samples->inputs.count && samples->arrays[index].data)
        index++;
    return index;
}

/* The number of tensors of sample_type in an array of array_type; 0 if the shapes do not match. */
static size_t count_stacked_samples(const dc_type *array_type, const dc_type *sample_type)
{
    bool adds_axis = array_type->rank == sample_type->rank + 1;
    bool lacks_axis = array_type->rank + 1 == sample_type->rank;
    if (!adds_axis && !lacks_axis && array_type->rank != sample_type->rank)
        return 0;
    for (uint32_t axis_from_end = 1; axis_from_end < sample_type->rank + adds_axis; axis_from_end++)
        if (array_type->dims[array_type->rank - axis_from_end] !=
            sample_type->dims[sample_type->rank - axis_from_end])
            return 0;
    uint64_t array_element_count = dc_type_count_elements(array_type),
             sample_element_count = dc_type_count_elements(sample_type);
    return sample_element_count && array_element_count % sample_element_count == 0
               ? array_element_count / sample_element_count
               : 0;
}

/* Returns sample_type with each dynamic dimension set from array_type, aligned at the last axis. */
static dc_type resolve_dynamic_dims(const dc_type *array_type, dc_type sample_type)
{
    for (uint32_t axis_from_end = 1; axis_from_end <= sample_type.rank; axis_from_end++)
        if (sample_type.dims[sample_type.rank - axis_from_end] < 0)
            sample_type.dims[sample_type.rank - axis_from_end] =
                axis_from_end <= array_type->rank
                    ? array_type->dims[array_type->rank - axis_from_end]
                    : 1;
    return sample_type;
}

static bool is_in_range(dc_element_type element, double value)
{
    if (!dc_element_is_float(element))
        return dc_element_can_represent(element, value);
    char stored_bytes[sizeof value];
    dc_element_store(element, stored_bytes, 0, value);
    return !isfinite(value) || isfinite(dc_element_load(element, stored_bytes, 0));
}

/* Floats may change precision and integers width, provided that no value overflows. Floats and
 * integers do not convert to each other. */
static bool can_convert(const dc_npy_array *array, dc_element_type destination)
{
    dc_element_type source = array->type.element;
    if (source == destination || dc_element_is_float(source) != dc_element_is_float(destination))
        return source == destination;
    for (size_t i = 0, count = dc_type_count_elements(&array->type); i < count; i++)
        if (!is_in_range(destination, dc_element_load(source, array->data, i)))
            return false;
    return true;
}

static decrest_status add_file(dc_pool *pool, const dc_model *model, const char *path,
                               dc_samples *samples, decrest_error *err)
{
    size_t input_index = select_input(samples, &path);
    if (input_index == samples->inputs.count || samples->arrays[input_index].data)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: no input of %s remains for this file; expected one file per input, "
                       "with its samples stacked",
                       path, model->path);
    dc_tensor_info *info = &samples->inputs.items[input_index];
    dc_npy_array *array = &samples->arrays[input_index];
    DC_TRY(dc_npy_open(pool, path, array, err));

    if (info->type.rank == DC_UNDECLARED_RANK) {
        info->type.rank = array->type.rank;
        memcpy(info->type.dims, array->type.dims, sizeof info->type.dims);
    }
    dc_type sample_type = resolve_dynamic_dims(&array->type, info->type);
    size_t count = count_stacked_samples(&array->type, &sample_type);
    if (count == 0 || !can_convert(array, info->type.element)) {
        const char *actual_type = dc_type_format(pool, &array->type);
        const char *expected_type = dc_type_format(pool, &info->type);
        DC_CHECK_ALLOC(actual_type && expected_type);
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the array is %s, but input \"%s\" takes %s; save tensors of that type, "
                       "stacked along the first axis",
                       path, actual_type, info->name, expected_type);
    }
    if (samples->count && samples->count != count)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the file has %zu samples, but the previous file has %zu; expected the "
                       "same number for each input",
                       path, count, samples->count);
    samples->count = count;
    info->type = sample_type;
    return DECREST_OK;
}

decrest_status dc_samples_open(dc_pool *pool, const dc_model *model, decrest_strings files,
                               dc_samples *samples, decrest_error *err)
{
    DC_TRY(dc_model_list_inputs(pool, model, &samples->inputs, err));
    return dc_samples_read(pool, model, files, samples, err);
}

decrest_status dc_samples_read(dc_pool *pool, const dc_model *model, decrest_strings files,
                               dc_samples *samples, decrest_error *err)
{
    samples->count = files.count ? 0 : 1;
    DC_CHECK_ALLOC(samples->arrays = DC_NEW(pool, dc_npy_array, samples->inputs.count));
    for (size_t i = 0; i < files.count; i++)
        DC_TRY(add_file(pool, model, files.items[i], samples, err));
    for (size_t i = 0; files.count && i < samples->inputs.count; i++)
        if (!samples->arrays[i].data)
            return dc_fail(err, DECREST_BAD_ARGUMENT,
                           "%s: input \"%s\" has no samples; add \"%s=FILE.npy\" to %s",
                           model->path, samples->inputs.items[i].name,
                           samples->inputs.items[i].name, DC_OPTION(inputs));
    return DECREST_OK;
}

/* Integers wider than 8 bits are often indices or masks, so they get only the values 0 and 1. */
static double draw_random_value(dc_random *random, dc_element_type element)
{
    if (dc_element_is_float(element))
        return 4 * dc_random_uniform(random) - 2;
    if (element == DC_UINT8 || element == DC_INT8)
        return (double)dc_random_below(random, 256) - (element == DC_INT8 ? 128 : 0);
    return dc_random_below(random, 4) != 0;
}

/* Seeded by input_name, because a compiled model may list its inputs in another order. */
static void fill_random(const char *input_name, const dc_type *type, void *data)
{
    dc_digest seed = {0};
    dc_digest_add(&seed, dc_str_from_cstr(input_name));
    dc_random random = {seed.low};
    for (size_t i = 0, count = dc_type_count_elements(type); i < count; i++)
        dc_element_store(type->element, data, i, draw_random_value(&random, type->element));
}

void dc_samples_fill(const dc_samples *samples, size_t input_index, size_t sample_index, void *data)
{
    const dc_tensor_info *info = &samples->inputs.items[input_index];
    const dc_npy_array *array = &samples->arrays[input_index];
    dc_element_type element = info->type.element;
    size_t count = dc_type_count_elements(&info->type), size = dc_type_count_bytes(&info->type);
    if (array->data && array->type.element == element) {
        memcpy(data, array->data + sample_index * size, size);
        return;
    }
    if (!array->data) {
        fill_random(info->name, &info->type, data);
        return;
    }
    for (size_t i = 0; i < count; i++)
        dc_element_store(
            element, data, i,
            dc_element_load(array->type.element, array->data, sample_index * count + i));
}

void dc_samples_fill_with_type(const dc_samples *samples, size_t input_index, const dc_type *type,
                               void *data)
{
    const dc_npy_array *array = &samples->arrays[input_index];
    if (!array->data) {
        fill_random(samples->inputs.items[input_index].name, type, data);
        return;
    }
    size_t count = dc_type_count_elements(type),
           array_element_count = dc_type_count_elements(&array->type);
    for (size_t i = 0; i < count; i++)
        dc_element_store(
            type->element, data, i,
            dc_element_load(array->type.element, array->data, i % array_element_count));
}

void dc_samples_add_to_digest(const dc_samples *samples, dc_digest *digest)
{
    for (size_t i = 0; i < samples->inputs.count; i++) {
        const dc_npy_array *array = &samples->arrays[i];
        size_t size = dc_type_count_bytes(&array->type);
        dc_digest_add(digest, dc_str_from_cstr(dc_element_get_name(array->type.element)));
        dc_digest_add(digest, (dc_str){array->data, size});
    }
}
