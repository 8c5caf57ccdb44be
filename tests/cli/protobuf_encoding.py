"""Building blocks for ONNX files that the onnx package would not write."""

import onnx

# Field numbers in onnx.proto.
MODEL_GRAPH = 7
GRAPH_NODE = 1
NODE_ATTRIBUTE = 5
ATTRIBUTE_TENSOR = 5
ATTRIBUTE_GRAPH = 6


def make_empty_model():
    return onnx.ModelProto(ir_version=10, graph={"name": "g"}, opset_import=[{"version": 17}])


def encode_field(number, payload):
    """Encodes a length-delimited field. `number` must be below 16."""
    size, header = len(payload), [number << 3 | 2]
    while size >= 128:
        header.append(size & 127 | 128)
        size >>= 7
    return bytes([*header, size]) + payload


def encode_graph_with_attribute(attribute):
    """Encodes a GraphProto whose only node has the encoded AttributeProto `attribute`."""
    return encode_field(GRAPH_NODE, encode_field(NODE_ATTRIBUTE, attribute))


def encode_model(graph):
    """Encodes a ModelProto around the encoded GraphProto `graph`."""
    return make_empty_model().SerializeToString() + encode_field(MODEL_GRAPH, graph)
