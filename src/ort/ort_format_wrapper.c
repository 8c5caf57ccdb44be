#include "ort/ort_format_wrapper.h"

#include "onnx/ort_format.h"
#include "onnx/sparse_read.h"
#include "ort/description.h"

enum { WRAPPER_IR_VERSION = 9 };

static dc_buffer encode_tensor_type(dc_pool *pool, dc_str element_name,
                                    const decrest_value_info *value)
{
    dc_buffer tensor_type = {.pool = pool}, shape = tensor_type;
    for (size_t axis = 0; axis < value->dimension_count; axis++) {
        const decrest_dimension *dimension = &value->dimensions[axis];
        dc_buffer dim = {.pool = pool};
        if (dimension->size >= 0)
            dc_wire_put_integer(&dim, DC_DIM_VALUE, (uint64_t)dimension->size);
        else if (*dimension->name)
            dc_wire_put_bytes(&dim, DC_DIM_NAME, dc_str_from_cstr(dimension->name));
        dc_wire_put_message(&shape, DC_SHAPE_DIM, &dim);
    }
    dc_wire_put_integer(&tensor_type, DC_TENSOR_TYPE_ELEMENT,
                        (uint64_t)dc_parse_onnx_type_name(element_name));
    if (value->has_rank)
        dc_wire_put_message(&tensor_type, DC_TENSOR_TYPE_SHAPE, &shape);
    return tensor_type;
}

/* Omits the item type of a container, which a dc_declaration lacks. The format has no optional
 * type. */
static dc_buffer encode_type(dc_pool *pool, const decrest_value_info *value)
{
    dc_str notation = dc_str_from_cstr(value->type);
    dc_buffer type = {.pool = pool}, content = type;
    dc_str kind = dc_str_consume_token(&notation, '(');
    if (dc_str_equal_cstr(kind, "tensor")) {
        content = encode_tensor_type(pool, dc_str_consume_token(&notation, ')'), value);
        dc_wire_put_message(&type, DC_TYPE_TENSOR, &content);
    } else if (dc_str_is_one_of(kind, "seq map")) {
        dc_wire_put_message(&type, dc_str_equal_cstr(kind, "seq") ? DC_TYPE_SEQUENCE : DC_TYPE_MAP,
                            &content);
    }
    return type;
}

/* `number` is DC_GRAPH_INPUT or DC_GRAPH_OUTPUT. */
static void put_values(dc_buffer *graph, uint32_t number, const decrest_value_info *values,
                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        dc_buffer value_info = {.pool = graph->pool};
        dc_buffer type = encode_type(graph->pool, &values[i]);
        dc_wire_put_bytes(&value_info, DC_VALUE_NAME, dc_str_from_cstr(values[i].name));
        dc_wire_put_message(&value_info, DC_VALUE_TYPE, &type);
        dc_wire_put_message(graph, number, &value_info);
    }
}

static bool has_name(const decrest_value_info *values, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(values[i].name, name) == 0)
            return true;
    return false;
}

static dc_buffer encode_node(dc_pool *pool, const decrest_description *description)
{
    dc_buffer node = {.pool = pool};
    dc_wire_put_bytes(&node, DC_NODE_NAME, dc_str_from_cstr(DC_ORT_FORMAT_OP));
    dc_wire_put_bytes(&node, DC_NODE_OP, dc_str_from_cstr(DC_ORT_FORMAT_OP));
    for (size_t i = 0; i < description->input_count; i++)
        dc_wire_put_bytes(&node, DC_NODE_INPUT, dc_str_from_cstr(description->inputs[i].name));
    for (size_t i = 0; i < description->output_count; i++) {
        const char *name = description->outputs[i].name;
        if (!has_name(description->outputs, i, name) &&
            !has_name(description->inputs, description->input_count, name) &&
            !has_name(description->initializers, description->initializer_count, name))
            dc_wire_put_bytes(&node, DC_NODE_OUTPUT, dc_str_from_cstr(name));
    }
    return node;
}

static dc_buffer encode_graph(dc_pool *pool, const decrest_description *description)
{
    dc_buffer graph = {.pool = pool}, node = encode_node(pool, description);
    dc_wire_put_message(&graph, DC_GRAPH_NODE, &node);
    put_values(&graph, DC_GRAPH_INPUT, description->inputs, description->input_count);
    put_values(&graph, DC_GRAPH_INPUT, description->initializers, description->initializer_count);
    put_values(&graph, DC_GRAPH_OUTPUT, description->outputs, description->output_count);
    for (size_t i = 0; i < description->initializer_count; i++) {
        dc_buffer tensor = {.pool = pool};
        dc_wire_put_bytes(&tensor, DC_TENSOR_NAME,
                          dc_str_from_cstr(description->initializers[i].name));
        dc_wire_put_message(&graph, DC_GRAPH_INITIALIZER, &tensor);
    }
    return graph;
}

/* Reads the first `size` bytes. Accessing the mapping would crash if the file were truncated. */
static decrest_status read_prefix(const dc_file *file, char *data, size_t size, decrest_error *err)
{
    if (file->descriptor >= 0)
        return dc_descriptor_read_exact(file->descriptor, file->path, file->offset, data, size,
                                        err);
    memcpy(data, file->bytes.data, size);
    return DECREST_OK;
}

/* Appends the wrapper of `file` to *model. */
static decrest_status encode_wrapper(dc_pool *scratch_pool, decrest_strings settings,
                                     const dc_file *file, dc_buffer *model, decrest_error *err)
{
    const dc_ort *ort;
    const dc_session *session;
    decrest_description description;
    char *data;
    DC_CHECK_ALLOC(data = DC_NEW(scratch_pool, char, file->bytes.size));
    DC_TRY(read_prefix(file, data, file->bytes.size, err));
    dc_str bytes = {data, file->bytes.size};
    DC_TRY(dc_ort_open(scratch_pool, NULL, &ort, err));
    DC_TRY(dc_session_open(scratch_pool, ort, file->path, bytes,
                           &(dc_session_options){.thread_count = 1, .settings = settings}, &session,
                           err));
    DC_TRY(dc_session_describe(scratch_pool, session, &description, err));

    dc_buffer graph = encode_graph(scratch_pool, &description);
    dc_wire_put_integer(model, DC_MODEL_IR_VERSION, WRAPPER_IR_VERSION);
    dc_wire_put_message(model, DC_MODEL_GRAPH, &graph);
    dc_wire_put_bytes(model, DC_MODEL_DOC_STRING, bytes);
    DC_CHECK_ALLOC(!model->has_failed);
    return DECREST_OK;
}

decrest_status dc_wrap_ort_format(dc_pool *pool, decrest_strings settings, const dc_file **file,
                                  decrest_error *err)
{
    char header[DC_ORT_FORMAT_HEADER_BYTES];
    if ((*file)->bytes.size < sizeof header)
        return DECREST_OK;
    DC_TRY(read_prefix(*file, header, sizeof header, err));
    if (!dc_is_ort_format((dc_str){header, sizeof header}))
        return DECREST_OK;

    dc_pool *scratch_pool;
    dc_buffer model = {.pool = pool};
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_TRY(encode_wrapper(scratch_pool, settings, *file, &model, err));
    dc_pool_free(scratch_pool);
    dc_file wrapper = {.path = (*file)->path, .bytes = dc_buffer_get_str(&model), .descriptor = -1};
    DC_CHECK_ALLOC(*file = dc_pool_copy(pool, &wrapper, 1, sizeof wrapper));
    return DECREST_OK;
}
