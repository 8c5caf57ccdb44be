#include "onnx/declaration.h"

enum { MIN_OVERRIDABLE_IR_VERSION = 4 };

static void declare_tensor(dc_declared_tensor_type tensor, dc_declaration *declaration)
{
    declaration->kind = DC_KIND_TENSOR;
    declaration->data_type = tensor.data_type <= UINT8_MAX ? (int)tensor.data_type : 0;
    declaration->has_rank = tensor.has_rank;
    declaration->exceeds_max_rank = tensor.exceeds_max_rank;
    declaration->shape = tensor.type;
}

static dc_declaration parse_type(dc_str type)
{
    dc_field optional = dc_wire_get_field(type, DC_TYPE_OPTIONAL);
    dc_declaration declaration = {.is_optional = optional.is_bytes};
    if (optional.is_bytes)
        type = dc_wire_get_field(optional.payload, DC_OPTIONAL_TYPE_ELEMENT).payload;
    dc_field tensor_type = dc_wire_get_field(type, DC_TYPE_TENSOR);
    if (tensor_type.is_bytes)
        declare_tensor(dc_tensor_type_parse(tensor_type.payload), &declaration);
    else if (dc_wire_get_field(type, DC_TYPE_SEQUENCE).is_bytes)
        declaration.kind = DC_KIND_SEQUENCE;
    else if (dc_wire_get_field(type, DC_TYPE_MAP).is_bytes)
        declaration.kind = DC_KIND_MAP;
    return declaration;
}

static uint64_t get_ir_version(const dc_model *model)
{
    uint64_t version = 0;
    for (size_t i = 0; i < model->fields.count; i++)
        if (model->fields.items[i].number == DC_MODEL_IR_VERSION)
            version = model->fields.items[i].integer;
    return version;
}

decrest_status dc_model_append_declarations(dc_pool *pool, const dc_model *model,
                                            dc_declaration_set set, dc_declaration_list *list,
                                            decrest_error *err)
{
    bool is_overridable = set == DC_OVERRIDABLE_INPUTS, is_output = set == DC_GRAPH_OUTPUTS;
    if (is_overridable && get_ir_version(model) < MIN_OVERRIDABLE_IR_VERSION)
        return DECREST_OK;
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        if (field->number != (is_output ? DC_GRAPH_OUTPUT : DC_GRAPH_INPUT))
            continue;
        dc_str name = dc_wire_get_field(field->payload, DC_VALUE_NAME).payload;
        uint32_t t = dc_map_get(&model->tensor_ids, name);
        if (t == DC_NONE || (!is_output && model->tensors.items[t].is_constant != is_overridable))
            continue;
        dc_declaration declaration =
            parse_type(dc_wire_get_field(field->payload, DC_VALUE_TYPE).payload);
        DC_CHECK_ALLOC(declaration.name = dc_str_copy(pool, name));
        DC_CHECK_ALLOC(DC_PUSH(pool, *list, declaration));
    }
    return DECREST_OK;
}

decrest_status dc_model_list_inputs_of_any_type(dc_pool *pool, const dc_model *model,
                                                dc_tensor_info_list *inputs, decrest_error *err)
{
    dc_declaration_list declarations = {0};
    *inputs = (dc_tensor_info_list){0};
    DC_TRY(dc_model_append_declarations(pool, model, DC_REQUIRED_INPUTS, &declarations, err));
    for (size_t i = 0; i < declarations.count; i++) {
        const dc_declaration *declaration = &declarations.items[i];
        dc_tensor_info info = {.name = declaration->name};
        if (declaration->exceeds_max_rank)
            return dc_fail(
                err, DECREST_BAD_INPUT,
                "%s: input \"%s\" has too many dimensions; give it a rank of %d or less, "
                "and reshape it in the model",
                model->path, info.name, DC_MAX_RANK);
        if (declaration->has_rank && declaration->shape.element && !declaration->is_optional)
            info.type = declaration->shape;
        DC_CHECK_ALLOC(DC_PUSH(pool, *inputs, info));
    }
    return DECREST_OK;
}
