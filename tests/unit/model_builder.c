/* Builds ONNX models from the text notation that support.h describes, such as
 * "input x float32[1,n]; weight w float32[1]; Add x w -> y @node_name; output y". */
#include "support.h"

#include "onnx/type.h"
#include "onnx/write.h"

#include <stdlib.h>

/* Field numbers and attribute types of onnx.proto that only tests write. */
enum { GRAPH_NAME = 2, ATTRIBUTE_INTS = 8, ATTRIBUTE_TYPE_GRAPH = 5, ATTRIBUTE_TYPE_INTS = 7 };

typedef struct {
    dc_pool *pool;
    dc_str remaining;
    dc_random random;
} model_parser;

/* Returns an empty word at the end of a statement. */
static dc_str consume_word(model_parser *parser)
{
    parser->remaining = dc_str_trim(parser->remaining);
    dc_str word = {parser->remaining.data, strcspn(parser->remaining.data, " ;{}")};
    parser->remaining = dc_str_skip(parser->remaining, word.size);
    return word;
}

/* Consumes a type such as "float32[1,2]" from *text, and sets *dims to "1,2". */
static dc_element_type consume_type(dc_str *text, dc_str *dims)
{
    dc_str name = dc_str_consume_token(text, '[');
    *dims = dc_str_consume_token(text, ']');
    for (uint64_t number = 0; number <= DC_UINT64; number++)
        if (dc_str_equal_cstr(name, dc_element_get_name(dc_element_from_onnx(number))))
            return dc_element_from_onnx(number);
    fail_at(__FILE__, __LINE__, "no element type is named \"%.*s\"", DC_STR_ARG(name));
}

static uint64_t parse_integer(dc_str text)
{
    return (uint64_t)strtoll(text.data, NULL, 10);
}

static dc_buffer build_value(model_parser *parser)
{
    dc_buffer value = {.pool = parser->pool}, type = value, tensor = value, shape = value;
    dc_wire_put_bytes(&value, DC_VALUE_NAME, consume_word(parser));
    dc_str text = consume_word(parser), dims;
    if (text.size == 0)
        return value;
    dc_wire_put_integer(&tensor, DC_TENSOR_TYPE_ELEMENT, consume_type(&text, &dims));
    while (dims.size) {
        dc_buffer dim = {.pool = parser->pool};
        dc_str item = dc_str_consume_token(&dims, ',');
        if (parse_integer(item))
            dc_wire_put_integer(&dim, DC_DIM_VALUE, parse_integer(item));
        else if (!dc_str_equal_cstr(item, "?"))
            dc_wire_put_bytes(&dim, DC_DIM_NAME, item);
        dc_wire_put_message(&shape, DC_SHAPE_DIM, &dim);
    }
    dc_wire_put_message(&tensor, DC_TENSOR_TYPE_SHAPE, &shape);
    dc_wire_put_message(&type, DC_TYPE_TENSOR, &tensor);
    dc_wire_put_message(&value, DC_VALUE_TYPE, &type);
    return value;
}

static dc_buffer build_tensor(model_parser *parser, dc_str name, dc_str text)
{
    dc_buffer tensor = {.pool = parser->pool};
    dc_str dims;
    dc_element_type element = consume_type(&text, &dims);
    size_t count = 1, size = dc_element_get_size(element);
    while (dims.size) {
        uint64_t dim = parse_integer(dc_str_consume_token(&dims, ','));
        dc_wire_put_integer(&tensor, DC_TENSOR_DIMS, dim);
        count *= dim;
    }
    dc_wire_put_integer(&tensor, DC_TENSOR_DATA_TYPE, element);
    dc_wire_put_bytes(&tensor, DC_TENSOR_NAME, name);
    if (dc_str_consume_prefix(&text, "<")) {
        static const char *const keys[] = {"location", "offset", "length"};
        for (size_t i = 0; i < DC_ARRAY_SIZE(keys) && text.size; i++)
            dc_string_entry_put(&tensor, DC_TENSOR_EXTERNAL_DATA, keys[i],
                                dc_str_consume_token(&text, ':'));
        dc_wire_put_integer(&tensor, DC_TENSOR_DATA_LOCATION, 1);
        return tensor;
    }
    char *values = dc_pool_alloc(parser->pool, count, size);
    for (size_t i = 0; i < count; i++)
        dc_element_store(element, values, i,
                         dc_element_is_float(element) ? dc_random_uniform(&parser->random) - 0.5
                                                      : dc_random_below(&parser->random, 2));
    dc_wire_put_bytes(&tensor, DC_TENSOR_RAW_DATA, (dc_str){values, count * size});
    return tensor;
}

static dc_buffer build_graph(model_parser *parser);

static dc_buffer build_attribute(model_parser *parser, dc_str text)
{
    dc_buffer attribute = {.pool = parser->pool}, message;
    dc_wire_put_bytes(&attribute, DC_ATTRIBUTE_NAME, dc_str_consume_token(&text, '='));
    if (dc_str_consume_prefix(&parser->remaining, "{")) {
        message = build_graph(parser);
        dc_wire_put_message(&attribute, DC_ATTRIBUTE_GRAPH, &message);
        dc_wire_put_integer(&attribute, DC_ATTRIBUTE_TYPE, ATTRIBUTE_TYPE_GRAPH);
    } else if (dc_str_contains(text, "[")) {
        message = build_tensor(parser, dc_str_from_cstr("value"), text);
        dc_wire_put_message(&attribute, DC_ATTRIBUTE_TENSOR, &message);
        dc_wire_put_integer(&attribute, DC_ATTRIBUTE_TYPE, DC_ATTRIBUTE_TYPE_TENSOR);
    } else {
        bool is_list = dc_str_contains(text, ",");
        while (text.size)
            dc_wire_put_integer(&attribute, is_list ? ATTRIBUTE_INTS : DC_ATTRIBUTE_INT,
                                parse_integer(dc_str_consume_token(&text, ',')));
        dc_wire_put_integer(&attribute, DC_ATTRIBUTE_TYPE,
                            is_list ? ATTRIBUTE_TYPE_INTS : DC_ATTRIBUTE_TYPE_INT);
    }
    return attribute;
}

static dc_buffer build_node(model_parser *parser, dc_str op)
{
    dc_buffer node = {.pool = parser->pool};
    uint32_t operand_field = DC_NODE_INPUT;
    for (dc_str word; (word = consume_word(parser)).size;) {
        if (dc_str_equal_cstr(word, "->")) {
            operand_field = DC_NODE_OUTPUT;
        } else if (dc_str_consume_prefix(&word, "@")) {
            dc_wire_put_bytes(&node, DC_NODE_NAME, word);
        } else if (dc_str_contains(word, "=")) {
            dc_buffer attribute = build_attribute(parser, word);
            dc_wire_put_message(&node, DC_NODE_ATTRIBUTE, &attribute);
        } else {
            dc_wire_put_bytes(&node, operand_field,
                              dc_str_equal_cstr(word, "_") ? dc_str_from_cstr("") : word);
        }
    }
    dc_wire_put_bytes(&node, DC_NODE_OP, op);
    return node;
}

/* Writes the nodes before the other fields, in protobuf's canonical field order. */
static dc_buffer build_graph(model_parser *parser)
{
    dc_buffer graph = {.pool = parser->pool}, declarations = graph, message;
    do {
        dc_str word = consume_word(parser);
        if (dc_str_is_one_of(word, "input output")) {
            message = build_value(parser);
            dc_wire_put_message(&declarations,
                                dc_str_equal_cstr(word, "input") ? DC_GRAPH_INPUT : DC_GRAPH_OUTPUT,
                                &message);
        } else if (dc_str_equal_cstr(word, "weight")) {
            dc_str name = consume_word(parser);
            message = build_tensor(parser, name, consume_word(parser));
            dc_wire_put_message(&declarations, DC_GRAPH_INITIALIZER, &message);
        } else if (word.size) {
            message = build_node(parser, word);
            dc_wire_put_message(&graph, DC_GRAPH_NODE, &message);
        }
        parser->remaining = dc_str_trim(parser->remaining);
    } while (dc_str_consume_prefix(&parser->remaining, ";"));
    assert_true(parser->remaining.size == 0 || dc_str_consume_prefix(&parser->remaining, "}"));
    dc_wire_put_bytes(&graph, GRAPH_NAME, dc_str_from_cstr("graph"));
    dc_buffer_append(&graph, dc_buffer_get_str(&declarations));
    return graph;
}

dc_str build_test_model(fixture *f, const char *description)
{
    /* consume_word calls strcspn, so the text must be NUL-terminated. */
    model_parser parser = {.pool = f->pool,
                           .remaining = dc_str_from_cstr(
                               dc_str_copy(f->pool, dc_str_trim(dc_str_from_cstr(description))))};
    dc_buffer model = {.pool = f->pool}, opset = model, graph = build_graph(&parser);
    dc_wire_put_integer(&opset, DC_OPSET_VERSION, 17);
    dc_wire_put_integer(&model, DC_MODEL_IR_VERSION, 8);
    dc_wire_put_message(&model, DC_MODEL_GRAPH, &graph);
    dc_wire_put_message(&model, DC_MODEL_OPSET, &opset);
    return dc_buffer_get_str(&model);
}

decrest_status try_open_model(fixture *f, dc_str bytes, const dc_model **model)
{
    return dc_model_open(f->pool, write_test_file(f, "model.onnx", bytes), model, &f->err);
}

const dc_model *open_model(fixture *f, const char *description)
{
    const dc_model *model;
    assert_ok(f, try_open_model(f, build_test_model(f, description), &model));
    return model;
}

dc_str serialize_model(fixture *f, const dc_model *model)
{
    dc_str bytes;
    assert_ok(f, dc_model_serialize(f->pool, model, &bytes, &f->err));
    return bytes;
}

const dc_tensor *find_tensor(const dc_model *model, const char *name)
{
    uint32_t id = dc_map_get(&model->tensor_ids, dc_str_from_cstr(name));
    if (id == DC_NONE)
        fail_at(__FILE__, __LINE__, "no tensor is named \"%s\"", name);
    return &model->tensors.items[id];
}

const dc_node *find_producer(const dc_model *model, const char *tensor)
{
    const dc_node *node = dc_tensor_get_producer(model, find_tensor(model, tensor));
    if (!node)
        fail_at(__FILE__, __LINE__, "no node produces \"%s\"", tensor);
    return node;
}
