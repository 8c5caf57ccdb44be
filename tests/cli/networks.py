"""Small seeded networks that compile for Qualcomm's NPU (the HTP) in under a second."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CHANNEL_COUNT = 64
SHAPE = (1, CHANNEL_COUNT, 16, 16)
BLOCK_COUNT = 8


class Builder:
    """Names each node "/OUTPUT/OP_TYPE", like PyTorch. Each add_ method returns a tensor name."""

    def __init__(self, opset=17, dtype=np.float32, seed=0):
        self.opset, self.dtype = opset, np.dtype(dtype)
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights = [], []

    def add_weight(self, name, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def add_node(self, op_type, inputs, output, **attributes):
        self.nodes.append(
            helper.make_node(op_type, inputs, [output], f"/{output}/{op_type}", **attributes)
        )
        return output

    def generate_kernel(self, channel_count=CHANNEL_COUNT):
        values = self.rng.normal(
            0, (2 / CHANNEL_COUNT) ** 0.5, (channel_count, CHANNEL_COUNT, 1, 1)
        )
        return values.astype(self.dtype)

    def add_conv(self, x, output, channel_count=CHANNEL_COUNT):
        kernel = self.add_weight(f"{output}.weight", self.generate_kernel(channel_count))
        bias = self.rng.normal(0, 0.1, channel_count).astype(self.dtype)
        return self.add_node("Conv", [x, kernel, self.add_weight(f"{output}.bias", bias)], output)

    def add_blocks(self, x, indices=range(BLOCK_COUNT)):
        """Adds a Conv ("convN") and a Relu ("blockN") for each index. The compiler fuses them."""
        for index in indices:
            x = self.add_node("Relu", [self.add_conv(x, f"conv{index}")], f"block{index}")
        return x

    def make_value_info(self, name, shape):
        element_type = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(name, element_type, shape)

    def build_model(self, output, shape=SHAPE, output_shape=None, inputs=("x",)):
        graph = helper.make_graph(
            self.nodes,
            "network",
            [self.make_value_info(name, shape) for name in inputs],
            [self.make_value_info(output, output_shape or shape)],
            self.weights,
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def build_chain(shape=SHAPE, **options):
    builder = Builder(**options)
    return builder.build_model(builder.add_conv(builder.add_blocks("x"), "y"), shape)


def build_classifier(class_count=10):
    builder = Builder()
    pooled = builder.add_node("GlobalAveragePool", [builder.add_blocks("x")], "pooled")
    scores = builder.add_node("Flatten", [builder.add_conv(pooled, "head", class_count)], "y")
    return builder.build_model(scores, output_shape=(1, class_count))


def build_residual():
    builder, x = Builder(), "x"
    for index in range(BLOCK_COUNT // 2):
        branch = builder.add_conv(builder.add_blocks(x, [index]), f"project{index}")
        x = builder.add_node("Add", [x, branch], f"sum{index}")
    return builder.build_model(builder.add_conv(x, "y"))


def build_with_two_inputs():
    builder = Builder()
    return builder.build_model(
        builder.add_conv(builder.add_blocks(builder.add_node("Add", ["x", "z"], "sum")), "y"),
        inputs=("x", "z"),
    )


def build_without_matrix_ops():
    builder = Builder()
    return builder.build_model(
        builder.add_node("Softmax", [builder.add_node("Sigmoid", ["x"], "sigmoid")], "y")
    )


def build_with_cpu_node():
    """The HTP does not support Hardmax, so the network is partitioned into two NPU graphs."""
    builder = Builder()
    middle = builder.add_node("Hardmax", [builder.add_blocks("x", range(6))], "hardmax")
    return builder.build_model(builder.add_conv(builder.add_blocks(middle, [6]), "y"))


def build_quantized(activation_type, shape=SHAPE, has_casts=False):
    """A QDQ model, as ONNX Runtime's quantizer writes it.

    `has_casts` inserts a Cast between each Q and DQ, as in PyTorch's exports.
    """
    builder = Builder(opset=21)
    max_code = np.iinfo(activation_type).max

    def add_qdq_pair(x, output, min_value):
        scale = np.float32((16 - min_value) / max_code)
        zero_point = activation_type(round(-min_value / scale))
        parameters = [
            builder.add_weight(f"{output}.scale", scale),
            builder.add_weight(f"{output}.zero", zero_point),
        ]
        quantized = builder.add_node("QuantizeLinear", [x, *parameters], f"{output}.q")
        if has_casts:
            element_type = helper.np_dtype_to_tensor_dtype(np.dtype(activation_type))
            quantized = builder.add_node("Cast", [quantized], f"{output}.cast", to=element_type)
        return builder.add_node("DequantizeLinear", [quantized, *parameters], output)

    x = add_qdq_pair("x", "input", -16)
    for index in range(BLOCK_COUNT + 1):
        name = f"conv{index}"
        weight_inputs = [
            builder.add_weight(
                f"{name}.weight", np.round(builder.generate_kernel() * 128).astype(np.int8)
            ),
            builder.add_weight(f"{name}.scale", np.float32(1 / 128)),
            builder.add_weight(f"{name}.zero", np.int8(0)),
        ]
        x = builder.add_node(
            "Conv", [x, builder.add_node("DequantizeLinear", weight_inputs, f"{name}.kernel")], name
        )
        x = add_qdq_pair(x, f"block{index}" if index < BLOCK_COUNT else "y", 0)
    return builder.build_model(x, shape)


def build_perceptron(shape, has_bias):
    """Three MatMul and Relu layers, whose outputs are "blockN"."""
    builder, x, width = Builder(), "x", shape[-1]
    for index in range(3):
        matrix = builder.rng.normal(0, width**-0.5, (width, width)).astype(np.float32)
        x = builder.add_node(
            "MatMul", [x, builder.add_weight(f"w{index}", matrix)], f"product{index}"
        )
        if has_bias:
            bias = builder.rng.normal(0, 0.1, width).astype(np.float32)
            x = builder.add_node(
                "Add", [x, builder.add_weight(f"b{index}", bias)], f"biased{index}"
            )
        x = builder.add_node("Relu", [x], f"block{index}")
    return builder.build_model(x, shape)


def build_parallel_branches():
    """Three branches read block1."""
    builder = Builder()
    trunk = builder.add_blocks("x", [0, 1])
    left, middle, right = (builder.add_blocks(trunk, [index, index + 1]) for index in (2, 4, 6))
    return builder.build_model(
        builder.add_node("Add", [builder.add_node("Add", [left, middle], "sum"), right], "y")
    )


def build_with_if():
    """Both branches read block3 from the outer scope; it is not an input of the If node."""
    builder = Builder()
    last = builder.add_blocks("x")

    def make_branch(op_type):
        node = helper.make_node(op_type, [last, "block3"], [f"{op_type}.out"])
        return helper.make_graph(
            [node], op_type, [], [builder.make_value_info(f"{op_type}.out", SHAPE)]
        )

    peak = builder.add_node("ReduceMax", [last], "peak", keepdims=0)
    is_positive = builder.add_node(
        "Greater", [peak, builder.add_weight("zero", np.float32(0))], "is_positive"
    )
    return builder.build_model(
        builder.add_node(
            "If", [is_positive], "y", then_branch=make_branch("Add"), else_branch=make_branch("Sub")
        )
    )


def build_with_loop():
    """The loop body reads block3 from the outer scope."""
    builder = Builder()
    make_info = helper.make_tensor_value_info
    body = helper.make_graph(
        [
            helper.make_node("Identity", ["condition_in"], ["condition_out"]),
            helper.make_node("Add", ["carried", "block3"], ["added"]),
        ],
        "body",
        [
            make_info("iteration", TensorProto.INT64, []),
            make_info("condition_in", TensorProto.BOOL, []),
            builder.make_value_info("carried", SHAPE),
        ],
        [make_info("condition_out", TensorProto.BOOL, []), builder.make_value_info("added", SHAPE)],
    )
    loop_inputs = [
        builder.add_weight("trip_count", np.int64(3)),
        builder.add_weight("condition", np.True_),
        builder.add_blocks("x"),
    ]
    return builder.build_model(builder.add_node("Loop", loop_inputs, "y", body=body))


def build_with_functions():
    """Each block is a call to one local function."""
    builder, x = Builder(), "x"
    for index in range(BLOCK_COUNT):
        kernel = builder.add_weight(f"block{index}.weight", builder.generate_kernel())
        x = builder.add_node("Block", [x, kernel], f"block{index}", domain="local")
    model = builder.build_model(builder.add_conv(x, "y"))
    body = [helper.make_node("Conv", ["x", "w"], ["c"]), helper.make_node("Relu", ["c"], ["y"])]
    model.functions.append(
        helper.make_function("local", "Block", ["x", "w"], ["y"], body, model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("local", 1))
    return model


def build_renamed_chain(rename):
    """`rename` maps each node name to a new one."""
    model = build_chain()
    for node in model.graph.node:
        node.name = rename(node.name)
    return model


def build_unsorted_chain():
    model = build_chain()
    nodes = list(model.graph.node)
    del model.graph.node[:]
    model.graph.node.extend(nodes[i] for i in np.random.default_rng(0).permutation(len(nodes)))
    return model


def save_model(model, path, external=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=external, location="weights.bin")
    return path


def generate_samples(sample_count, shape=SHAPE):
    """Each channel has a random mean, so that samples still differ after pooling."""
    rng = np.random.default_rng(1)
    channel_means = rng.normal(size=(sample_count, shape[1], 1, 1))
    return (channel_means + rng.normal(size=(sample_count, *shape[1:]))).astype(np.float32)
