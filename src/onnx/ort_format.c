#include "onnx/ort_format.h"

bool dc_is_ort_format(dc_str bytes)
{
    /* A FlatBuffers file begins with a 32-bit offset and its identifier. */
    return bytes.size >= DC_ORT_FORMAT_HEADER_BYTES &&
           dc_str_has_prefix(dc_str_skip(bytes, sizeof(uint32_t)), "ORTM");
}

dc_str dc_model_get_ort_format_bytes(const dc_model *model)
{
    bool is_wrapper =
        model->nodes.count == 1 && dc_node_has_op(model->nodes.items, DC_ORT_FORMAT_OP);
    for (size_t i = 0; is_wrapper && i < model->fields.count; i++) {
        const dc_field *field = &model->fields.items[i];
        if (field->number == DC_MODEL_DOC_STRING && dc_is_ort_format(field->payload))
            return field->payload;
    }
    return (dc_str){0};
}
