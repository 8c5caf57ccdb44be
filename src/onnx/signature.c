#include "onnx/signature.h"

#include "base/number.h"
#include "base/options.h"
#include "onnx/editor.h"

typedef struct {
    dc_str name;
    dc_type type;
    dc_str dim_names[DC_MAX_RANK];
} declared_input;

dc_declared_tensor_type dc_tensor_type_parse(dc_str message)
{
    uint64_t data_type = dc_wire_get_field(message, DC_TENSOR_TYPE_ELEMENT).integer;
    dc_field shape = dc_wire_get_field(message, DC_TENSOR_TYPE_SHAPE), dim;
    dc_declared_tensor_type result = {.data_type = data_type,
                                      .type.element = dc_element_from_onnx(data_type)};
    dc_type type = result.type;
    while (type.rank < DC_MAX_RANK && dc_wire_find_next(&shape.payload, DC_SHAPE_DIM, &dim)) {
        int64_t size = (int64_t)dc_wire_get_field(dim.payload, DC_DIM_VALUE).integer;
        result.dim_names[type.rank] = dc_wire_get_field(dim.payload, DC_DIM_NAME).payload;
        type.dims[type.rank++] = size > 0 ? size : -1;
    }
    result.exceeds_max_rank = dc_wire_find_next(&shape.payload, DC_SHAPE_DIM, &dim);
    result.has_rank = shape.is_bytes && !result.exceeds_max_rank;
    if (result.has_rank)
        result.type = type;
    return result;
}

static bool is_required_input(const dc_model *model, const dc_field *field)
{
    if (field->number != DC_GRAPH_INPUT)
        return false;
    uint32_t index =
        dc_map_get(&model->tensor_ids, dc_wire_get_field(field->payload, DC_VALUE_NAME).payload);
    return index != DC_NONE && !model->tensors.items[index].is_constant;
}

static decrest_status parse_input(const dc_model *model, dc_str value_info, declared_input *input,
                                  decrest_error *err)
{
    dc_str type = dc_wire_get_field(value_info, DC_VALUE_TYPE).payload;
    const dc_declared_tensor_type declared =
        dc_tensor_type_parse(dc_wire_get_field(type, DC_TYPE_TENSOR).payload);
    input->name = dc_wire_get_field(value_info, DC_VALUE_NAME).payload;
    input->type = declared.type;
    memcpy(input->dim_names, declared.dim_names, sizeof input->dim_names);
    if (!declared.has_rank || !declared.type.element)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: input \"%.*s\" is not a numeric tensor with a declared rank of %d or "
                       "less; declare its type and shape",
                       model->path, DC_STR_ARG(input->name), DC_MAX_RANK);
    return DECREST_OK;
}

decrest_status dc_model_list_inputs(dc_pool *pool, const dc_model *model,
                                    dc_tensor_info_list *inputs, decrest_error *err)
{
    *inputs = (dc_tensor_info_list){0};
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        if (!is_required_input(model, &model->graph_fields.items[i]))
            continue;
        declared_input input;
        DC_TRY(parse_input(model, model->graph_fields.items[i].payload, &input, err));
        dc_tensor_info info = {dc_str_copy(pool, input.name), input.type};
        DC_CHECK_ALLOC(info.name && DC_PUSH(pool, *inputs, info));
    }
    return DECREST_OK;
}

decrest_status dc_model_list_outputs(dc_pool *pool, const dc_model *model, dc_string_list *names,
                                     decrest_error *err)
{
    *names = (dc_string_list){0};
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        if (field->number != DC_GRAPH_OUTPUT)
            continue;
        const char *name =
            dc_str_copy(pool, dc_wire_get_field(field->payload, DC_VALUE_NAME).payload);
        DC_CHECK_ALLOC(name && DC_PUSH(pool, *names, name));
    }
    return DECREST_OK;
}

dc_buffer dc_value_info_encode(dc_pool *pool, dc_str name, const dc_type *type)
{
    dc_buffer shape = {.pool = pool}, tensor_type = shape, type_proto = shape, value_info = shape;
    for (uint32_t axis = 0; axis < type->rank; axis++) {
        dc_buffer dim = {.pool = pool};
        if (type->dims[axis] >= 0)
            dc_wire_put_integer(&dim, DC_DIM_VALUE, (uint64_t)type->dims[axis]);
        dc_wire_put_message(&shape, DC_SHAPE_DIM, &dim);
    }
    dc_wire_put_integer(&tensor_type, DC_TENSOR_TYPE_ELEMENT, type->element);
    dc_wire_put_message(&tensor_type, DC_TENSOR_TYPE_SHAPE, &shape);
    dc_wire_put_message(&type_proto, DC_TYPE_TENSOR, &tensor_type);
    dc_wire_put_bytes(&value_info, DC_VALUE_NAME, name);
    dc_wire_put_message(&value_info, DC_VALUE_TYPE, &type_proto);
    return value_info;
}

/* NULL when out of memory. */
static const char *format_dim_name(dc_pool *pool, const declared_input *input, uint32_t axis)
{
    return input->dim_names[axis].size ? dc_str_copy(pool, input->dim_names[axis])
                                       : dc_format(pool, "%.*s:%u", DC_STR_ARG(input->name), axis);
}

decrest_status dc_model_list_dynamic_dims(dc_pool *pool, const dc_model *model,
                                          dc_string_list *names, decrest_error *err)
{
    dc_map listed_names = {.pool = pool};
    *names = (dc_string_list){0};
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        if (!is_required_input(model, &model->graph_fields.items[i]))
            continue;
        declared_input input;
        DC_TRY(parse_input(model, model->graph_fields.items[i].payload, &input, err));
        for (uint32_t axis = 0; axis < input.type.rank; axis++) {
            if (input.type.dims[axis] > 0)
                continue;
            const char *name;
            DC_CHECK_ALLOC(name = format_dim_name(pool, &input, axis));
            if (dc_map_get(&listed_names, dc_str_from_cstr(name)) == DC_NONE)
                DC_CHECK_ALLOC(dc_map_put(&listed_names, dc_str_from_cstr(name), 0) &&
                               DC_PUSH(pool, *names, name));
        }
    }
    return DECREST_OK;
}

static decrest_status infer_input_dims(dc_pool *pool, const declared_input *input,
                                       const dc_type *static_type, dc_string_list *dims,
                                       decrest_error *err)
{
    for (uint32_t axis = 0; axis < input->type.rank; axis++) {
        const char *name, *entry;
        if (input->type.dims[axis] > 0)
            continue;
        DC_CHECK_ALLOC(name = format_dim_name(pool, input, axis));
        DC_CHECK_ALLOC(entry =
                           dc_format(pool, "%s=%lld", name, (long long)static_type->dims[axis]));
        DC_CHECK_ALLOC(DC_PUSH(pool, *dims, entry));
    }
    return DECREST_OK;
}

decrest_status dc_model_infer_dims(dc_pool *pool, const dc_model *model,
                                   const dc_tensor_info_list *static_inputs, dc_string_list *dims,
                                   decrest_error *err)
{
    *dims = (dc_string_list){0};
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        if (!is_required_input(model, &model->graph_fields.items[i]))
            continue;
        declared_input input;
        DC_TRY(parse_input(model, model->graph_fields.items[i].payload, &input, err));
        for (size_t k = 0; k < static_inputs->count; k++)
            if (dc_str_equal_cstr(input.name, static_inputs->items[k].name))
                DC_TRY(infer_input_dims(pool, &input, &static_inputs->items[k].type, dims, err));
    }
    return DECREST_OK;
}

/* A dimension that is absent from size_by_name gets default_size. */
static decrest_status bind_inputs(dc_pool *pool, const dc_model *model, const dc_map *size_by_name,
                                  uint32_t default_size, const dc_model **static_model,
                                  decrest_error *err)
{
    dc_model_editor editor = dc_editor_create(pool, model);
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        if (!is_required_input(model, &model->graph_fields.items[i]))
            continue;
        declared_input input;
        DC_TRY(parse_input(model, model->graph_fields.items[i].payload, &input, err));
        if (dc_type_is_static(&input.type))
            continue;
        for (uint32_t axis = 0; axis < input.type.rank; axis++) {
            if (input.type.dims[axis] > 0)
                continue;
            const char *name;
            DC_CHECK_ALLOC(name = format_dim_name(pool, &input, axis));
            uint32_t size = dc_map_get(size_by_name, dc_str_from_cstr(name));
            input.type.dims[axis] = size == DC_NONE ? default_size : size;
        }
        dc_buffer value_info = dc_value_info_encode(pool, input.name, &input.type);
        dc_editor_replace_field(&editor, &editor.graph_fields, i, &value_info);
    }
    return dc_editor_build_model(&editor, static_model, err);
}

decrest_status dc_model_bind_all_dims(dc_pool *pool, const dc_model *model, uint32_t size,
                                      const dc_model **static_model, decrest_error *err)
{
    return bind_inputs(pool, model, &(dc_map){.pool = pool}, size, static_model, err);
}

/* Adds each "NAME=N" in `dims` to size_by_name. */
static decrest_status parse_dim_assignments(decrest_strings dims, dc_map *size_by_name,
                                            decrest_error *err)
{
    for (size_t i = 0; i < dims.count; i++) {
        const char *equals_sign = strrchr(dims.items[i], '=');
        dc_str digits = dc_str_from_cstr(equals_sign ? equals_sign + 1 : "");
        uint64_t size;
        bool is_valid =
            dc_consume_uint(&digits, &size) && !digits.size && size > 0 && size <= INT32_MAX;
        DC_REQUIRE(is_valid, "%s is \"%s\"; expected NAME=N, with an integer N from 1 to %d",
                   DC_OPTION(dims), dims.items[i], INT32_MAX);
        DC_CHECK_ALLOC(dc_map_put(size_by_name, dc_str_from_range(dims.items[i], equals_sign),
                                  (uint32_t)size));
    }
    return DECREST_OK;
}

/* Fails unless the NAME in `entry`, a valid "NAME=N", is among dim_names. */
static decrest_status check_dim_exists(dc_pool *pool, const dc_model *model, const char *entry,
                                       decrest_strings dim_names, decrest_error *err)
{
    dc_str name = dc_str_from_range(entry, strrchr(entry, '='));
    for (size_t i = 0; i < dim_names.count; i++)
        if (dc_str_equal_cstr(name, dim_names.items[i]))
            return DECREST_OK;
    DC_REQUIRE(!dc_str_contains(name, "="),
               "%s is \"%s\"; expected a separate %s entry for each dimension", DC_OPTION(dims),
               entry, DC_OPTION(dims));
    DC_REQUIRE(dim_names.count,
               "%s: no dynamic dimension is named \"%.*s\"; the model has none, so omit %s",
               model->path, DC_STR_ARG(name), DC_OPTION(dims));
    const char *joined_names;
    DC_CHECK_ALLOC(joined_names = dc_join_strings(pool, dim_names, ", "));
    return dc_fail(err, DECREST_BAD_ARGUMENT,
                   "%s: no dynamic dimension is named \"%.*s\"; expected one of: %s", model->path,
                   DC_STR_ARG(name), joined_names);
}

decrest_status dc_model_bind_dims(dc_pool *pool, const dc_model *model, decrest_strings dims,
                                  const dc_model **static_model, decrest_error *err)
{
    dc_map size_by_name = {.pool = pool};
    dc_string_list dim_names, unbound_names = {0};
    DC_TRY(parse_dim_assignments(dims, &size_by_name, err));
    DC_TRY(dc_model_list_dynamic_dims(pool, model, &dim_names, err));
    for (size_t i = 0; i < dims.count; i++)
        DC_TRY(check_dim_exists(pool, model, dims.items[i], DC_STRINGS(dim_names), err));
    for (size_t i = 0; i < dim_names.count; i++)
        if (dc_map_get(&size_by_name, dc_str_from_cstr(dim_names.items[i])) == DC_NONE)
            DC_CHECK_ALLOC(DC_PUSH(pool, unbound_names, dim_names.items[i]));
    if (unbound_names.count) {
        const char *joined_names;
        DC_CHECK_ALLOC(joined_names = dc_join_strings(pool, DC_STRINGS(unbound_names), "=N, "));
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: the NPU requires static shapes, but the model has dynamic dimensions; "
                       "add one %s entry with the deployed size for each of: %s=N",
                       model->path, DC_OPTION(dims), joined_names);
    }
    return bind_inputs(pool, model, &size_by_name, 0, static_model, err);
}
