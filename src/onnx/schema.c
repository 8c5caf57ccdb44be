#include "onnx/schema.h"

dc_message_type dc_schema_get_field_type(dc_message_type parent, uint32_t number)
{
    static const uint8_t children[DC_MESSAGE_TENSOR + 1][DC_MODEL_FUNCTION + 1] = {
        [DC_MESSAGE_MODEL][DC_MODEL_GRAPH] = DC_MESSAGE_GRAPH,
        [DC_MESSAGE_MODEL][DC_MODEL_FUNCTION] = DC_MESSAGE_FUNCTION,
        [DC_MESSAGE_MODEL][DC_MODEL_TRAINING] = DC_MESSAGE_TRAINING,
        [DC_MESSAGE_TRAINING][DC_TRAINING_INITIALIZATION] = DC_MESSAGE_GRAPH,
        [DC_MESSAGE_TRAINING][DC_TRAINING_ALGORITHM] = DC_MESSAGE_GRAPH,
        [DC_MESSAGE_FUNCTION][DC_FUNCTION_NODE] = DC_MESSAGE_NODE,
        [DC_MESSAGE_FUNCTION][DC_FUNCTION_ATTRIBUTE_PROTO] = DC_MESSAGE_ATTRIBUTE,
        [DC_MESSAGE_GRAPH][DC_GRAPH_NODE] = DC_MESSAGE_NODE,
        [DC_MESSAGE_GRAPH][DC_GRAPH_INITIALIZER] = DC_MESSAGE_TENSOR,
        [DC_MESSAGE_GRAPH][DC_GRAPH_SPARSE_INITIALIZER] = DC_MESSAGE_SPARSE_TENSOR,
        [DC_MESSAGE_NODE][DC_NODE_ATTRIBUTE] = DC_MESSAGE_ATTRIBUTE,
        [DC_MESSAGE_ATTRIBUTE][DC_ATTRIBUTE_TENSOR] = DC_MESSAGE_TENSOR,
        [DC_MESSAGE_ATTRIBUTE][DC_ATTRIBUTE_TENSORS] = DC_MESSAGE_TENSOR,
        [DC_MESSAGE_ATTRIBUTE][DC_ATTRIBUTE_GRAPH] = DC_MESSAGE_GRAPH,
        [DC_MESSAGE_ATTRIBUTE][DC_ATTRIBUTE_GRAPHS] = DC_MESSAGE_GRAPH,
        [DC_MESSAGE_ATTRIBUTE][DC_ATTRIBUTE_SPARSE_TENSOR] = DC_MESSAGE_SPARSE_TENSOR,
        [DC_MESSAGE_ATTRIBUTE][DC_ATTRIBUTE_SPARSE_TENSORS] = DC_MESSAGE_SPARSE_TENSOR,
        [DC_MESSAGE_SPARSE_TENSOR][DC_SPARSE_VALUES] = DC_MESSAGE_TENSOR,
        [DC_MESSAGE_SPARSE_TENSOR][DC_SPARSE_INDICES] = DC_MESSAGE_TENSOR,
    };
    return number < DC_ARRAY_SIZE(children[0]) ? children[parent][number] : DC_MESSAGE_OTHER;
}

bool dc_schema_is_singular(dc_message_type parent, uint32_t number)
{
    if (parent == DC_MESSAGE_SPARSE_TENSOR)
        return number == DC_SPARSE_VALUES || number == DC_SPARSE_INDICES;
    return parent == DC_MESSAGE_ATTRIBUTE &&
           (number == DC_ATTRIBUTE_TENSOR || number == DC_ATTRIBUTE_GRAPH ||
            number == DC_ATTRIBUTE_SPARSE_TENSOR);
}

bool dc_string_entry_find(dc_str message, uint32_t number, const char *key, dc_str *value)
{
    bool is_found = false;
    for (dc_field entry; dc_wire_find_next(&message, number, &entry);) {
        if (dc_str_equal_cstr(dc_wire_get_field(entry.payload, DC_ENTRY_KEY).payload, key)) {
            *value = dc_wire_get_field(entry.payload, DC_ENTRY_VALUE).payload;
            is_found = true;
        }
    }
    return is_found;
}

void dc_string_entry_put(dc_buffer *out, uint32_t number, const char *key, dc_str value)
{
    dc_buffer entry = {.pool = out->pool};
    dc_wire_put_bytes(&entry, DC_ENTRY_KEY, dc_str_from_cstr(key));
    dc_wire_put_bytes(&entry, DC_ENTRY_VALUE, value);
    dc_wire_put_message(out, number, &entry);
}
