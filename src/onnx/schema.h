/* The field numbers in onnx.proto that decrest reads or writes, as DC_<MESSAGE>_<FIELD>. All other
 * fields are preserved unchanged. */
#ifndef DC_ONNX_SCHEMA_H
#define DC_ONNX_SCHEMA_H

#include "onnx/wire.h"

enum {
    DC_MODEL_IR_VERSION = 1,
    DC_MODEL_DOC_STRING = 6,
    DC_MODEL_GRAPH = 7,
    DC_MODEL_OPSET = 8,
    DC_MODEL_METADATA = 14,
    DC_MODEL_TRAINING = 20,
    DC_MODEL_FUNCTION = 25,
};
enum { DC_OPSET_DOMAIN = 1, DC_OPSET_VERSION = 2 };
enum { DC_TRAINING_INITIALIZATION = 1, DC_TRAINING_ALGORITHM = 2 };
enum { DC_ENTRY_KEY = 1, DC_ENTRY_VALUE = 2 }; /* StringStringEntryProto */
enum {
    DC_FUNCTION_NAME = 1,
    DC_FUNCTION_NODE = 7,
    DC_FUNCTION_DOMAIN = 10,
    DC_FUNCTION_ATTRIBUTE_PROTO = 11,
    DC_FUNCTION_OVERLOAD = 13,
};
enum {
    DC_GRAPH_NODE = 1,
    DC_GRAPH_INITIALIZER = 5,
    DC_GRAPH_INPUT = 11,
    DC_GRAPH_OUTPUT = 12,
    DC_GRAPH_VALUE_INFO = 13,
    DC_GRAPH_SPARSE_INITIALIZER = 15,
};
enum {
    DC_NODE_INPUT = 1,
    DC_NODE_OUTPUT = 2,
    DC_NODE_NAME = 3,
    DC_NODE_OP = 4,
    DC_NODE_ATTRIBUTE = 5,
    DC_NODE_DOMAIN = 7,
    DC_NODE_OVERLOAD = 8,
    DC_NODE_METADATA = 9,
};
enum {
    DC_ATTRIBUTE_NAME = 1,
    DC_ATTRIBUTE_FLOAT = 2,
    DC_ATTRIBUTE_INT = 3,
    DC_ATTRIBUTE_STRING = 4,
    DC_ATTRIBUTE_TENSOR = 5,
    DC_ATTRIBUTE_GRAPH = 6,
    DC_ATTRIBUTE_TENSORS = 10,
    DC_ATTRIBUTE_GRAPHS = 11,
    DC_ATTRIBUTE_TYPE = 20,
    DC_ATTRIBUTE_SPARSE_TENSOR = 22,
    DC_ATTRIBUTE_SPARSE_TENSORS = 23,
};
/* Values of the field DC_ATTRIBUTE_TYPE. */
enum { DC_ATTRIBUTE_TYPE_INT = 2, DC_ATTRIBUTE_TYPE_STRING = 3, DC_ATTRIBUTE_TYPE_TENSOR = 4 };
enum {
    DC_TENSOR_DIMS = 1,
    DC_TENSOR_DATA_TYPE = 2,
    DC_TENSOR_FLOAT_DATA = 4,
    DC_TENSOR_INT32_DATA = 5,
    DC_TENSOR_STRING_DATA = 6,
    DC_TENSOR_INT64_DATA = 7,
    DC_TENSOR_NAME = 8,
    DC_TENSOR_RAW_DATA = 9,
    DC_TENSOR_DOUBLE_DATA = 10,
    DC_TENSOR_UINT64_DATA = 11,
    DC_TENSOR_EXTERNAL_DATA = 13,
    DC_TENSOR_DATA_LOCATION = 14,
};
enum { DC_SPARSE_VALUES = 1, DC_SPARSE_INDICES = 2 };

/* ValueInfoProto and its nested messages, outermost first. */
enum { DC_VALUE_NAME = 1, DC_VALUE_TYPE = 2 };
enum { DC_TYPE_TENSOR = 1, DC_TYPE_SEQUENCE = 4, DC_TYPE_MAP = 5, DC_TYPE_OPTIONAL = 9 };
enum { DC_OPTIONAL_TYPE_ELEMENT = 1 };
enum { DC_TENSOR_TYPE_ELEMENT = 1, DC_TENSOR_TYPE_SHAPE = 2 };
enum { DC_SHAPE_DIM = 1 };
enum { DC_DIM_VALUE = 1, DC_DIM_NAME = 2 };

/* The message types on a path from a ModelProto to a TensorProto. */
typedef enum {
    DC_MESSAGE_OTHER,
    DC_MESSAGE_MODEL,
    DC_MESSAGE_TRAINING,
    DC_MESSAGE_FUNCTION,
    DC_MESSAGE_GRAPH,
    DC_MESSAGE_NODE,
    DC_MESSAGE_ATTRIBUTE,
    DC_MESSAGE_SPARSE_TENSOR,
    DC_MESSAGE_TENSOR,
} dc_message_type;

/* The message type of field `number` of `parent`. */
dc_message_type dc_schema_get_field_type(dc_message_type parent, uint32_t number);

/* Whether field `number` of `parent` is a non-repeated message inside a graph. Such numbers are
 * below 32. */
bool dc_schema_is_singular(dc_message_type parent, uint32_t number);

/* Looks up `key` among the StringStringEntryProtos in field `number` of `message`. The last
 * duplicate wins, as in ONNX Runtime. */
bool dc_string_entry_find(dc_str message, uint32_t number, const char *key, dc_str *value);

/* Appends a StringStringEntryProto as field `number`. */
void dc_string_entry_put(dc_buffer *out, uint32_t number, const char *key, dc_str value);

#endif
