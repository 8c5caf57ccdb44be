"""Write the models of engine.py, with seeded noise for weights. It needs no PyTorch or network.

The graphs have the published architectures, with batch normalization folded into the convolutions,
as an exporter writes them. The outputs are meaningless, but finite and dependent on the input.
"""

import argparse
import math
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import harness
import large_models
import numpy as np
import onnx
from onnx import helper

sys.path.append(str(harness.ROOT / "examples"))

from make_transformer import EncoderBuilder

IMAGE_SHAPE, CLASS_COUNT = [1, 3, 224, 224], 1000

# The weight gain that roughly preserves the variance through each activation.
ACTIVATION_GAINS = {None: 1.0, "relu": 1.5, "relu6": 1.5, "silu": 1.7}
RESIDUAL_GAIN = 0.4

# Each row is a group of blocks: expansion factor, channels, block count, stride, kernel size.
MOBILENETV2_GROUPS = [
    (1, 16, 1, 1, 3),
    (6, 24, 2, 2, 3),
    (6, 32, 3, 2, 3),
    (6, 64, 4, 2, 3),
    (6, 96, 3, 1, 3),
    (6, 160, 3, 2, 3),
    (6, 320, 1, 1, 3),
]
EFFICIENTNET_B0_GROUPS = [
    (1, 16, 1, 1, 3),
    (6, 24, 2, 2, 3),
    (6, 40, 2, 2, 5),
    (6, 80, 3, 2, 3),
    (6, 112, 3, 1, 5),
    (6, 192, 4, 2, 5),
    (6, 320, 1, 1, 3),
]
# Bottleneck channels, block count, stride.
RESNET50_GROUPS = [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]


class ConvNetBuilder(EncoderBuilder):
    """`width` is the channel count of the latest convolution's output."""

    def add_activation(self, name: str, x: str, activation: str | None) -> str:
        match activation:
            case "relu":
                return self.add_node("Relu", f"{name}.relu", x)
            case "relu6":
                bounds = np.array(0, np.float32), np.array(6, np.float32)
                return self.add_node("Clip", f"{name}.relu6", x, *bounds)
            case "silu":
                gate = self.add_node("Sigmoid", f"{name}.sigmoid", x)
                return self.add_node("Mul", f"{name}.silu", x, gate)
        return x

    def add_convolution(
        self,
        name: str,
        x: str,
        channel_count: int,
        kernel_size: int = 1,
        stride: int = 1,
        *,
        activation: str | None = None,
        is_depthwise: bool = False,
        gain: float = 1,
    ) -> str:
        group_count = self.width if is_depthwise else 1
        shape = channel_count, self.width // group_count, kernel_size, kernel_size
        scale = gain * ACTIVATION_GAINS[activation] / math.sqrt(math.prod(shape[1:]))
        weight = self.generate_noise(scale, *shape)
        # Zero-mean filters remove the DC offset, which would otherwise dominate in deep layers.
        weight -= weight.mean(axis=(1, 2, 3), keepdims=True)
        bias = self.generate_noise(0.02, channel_count)
        attributes = {"strides": [stride] * 2, "pads": [kernel_size // 2] * 4, "group": group_count}
        x = self.add_node("Conv", name, x, weight, bias, kernel_shape=shape[2:], **attributes)
        self.width = channel_count
        return self.add_activation(name, x, activation)

    def add_squeeze_excitation(self, name: str, x: str, reduced_channel_count: int) -> str:
        channel_count = self.width
        gate = self.add_node("GlobalAveragePool", f"{name}.mean", x)
        gate = self.add_convolution(
            f"{name}.reduce", gate, reduced_channel_count, activation="silu"
        )
        gate = self.add_convolution(f"{name}.expand", gate, channel_count)
        return self.add_node("Mul", name, x, self.add_node("Sigmoid", f"{name}.gate", gate))

    def build_model(self, input_shape: list[int], output_shape: list[int]) -> onnx.ModelProto:
        """The graph's input is "x", and its output "y"."""
        graph_input = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, input_shape)
        graph_output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, output_shape)
        graph = helper.make_graph(self.nodes, "model", [graph_input], [graph_output], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)

    def build_classifier(self, x: str) -> onnx.ModelProto:
        x = self.add_node("Flatten", "features", self.add_node("GlobalAveragePool", "pool", x))
        weight = self.generate_noise(self.width**-0.5, CLASS_COUNT, self.width)
        self.add_node("Gemm", "y", x, weight, self.generate_noise(0.02, CLASS_COUNT), transB=1)
        return self.build_model(IMAGE_SHAPE, [1, CLASS_COUNT])


def write_inverted_residual_network(
    groups: list[tuple[int, int, int, int, int]],
    activation: str,
    has_squeeze_excitation: bool,
    path: Path,
) -> None:
    builder = ConvNetBuilder(IMAGE_SHAPE[1])
    add_activated_convolution = partial(builder.add_convolution, activation=activation)
    x = add_activated_convolution("stem", "x", 32, 3, 2)
    for group_index, group in enumerate(groups):
        expansion_factor, channel_count, block_count, first_stride, kernel_size = group
        for block_index in range(block_count):
            name, shortcut, input_width = f"block{group_index}.{block_index}", x, builder.width
            if expansion_factor > 1:
                x = add_activated_convolution(f"{name}.expand", x, expansion_factor * input_width)
            stride = 1 if block_index else first_stride
            x = add_activated_convolution(
                f"{name}.depthwise", x, builder.width, kernel_size, stride, is_depthwise=True
            )
            gain = RESIDUAL_GAIN if block_index else 1
            if has_squeeze_excitation:
                x = builder.add_squeeze_excitation(f"{name}.se", x, input_width // 4)
                gain *= 2  # The gate is about 0.5.
            x = builder.add_convolution(f"{name}.project", x, channel_count, gain=gain)
            if block_index:
                x = builder.add_node("Add", name, shortcut, x)
    onnx.save(builder.build_classifier(add_activated_convolution("head", x, 1280)), path)


def write_resnet50(path: Path) -> None:
    builder = ConvNetBuilder(IMAGE_SHAPE[1])
    add_activated_convolution = partial(builder.add_convolution, activation="relu")
    x = add_activated_convolution("stem", "x", 64, 7, 2)
    x = builder.add_node(
        "MaxPool", "stem.pool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    )
    for group_index, (channel_count, block_count, first_stride) in enumerate(RESNET50_GROUPS):
        for block_index in range(block_count):
            name, shortcut, input_width = f"block{group_index}.{block_index}", x, builder.width
            stride = 1 if block_index else first_stride
            x = add_activated_convolution(f"{name}.reduce", x, channel_count)
            x = add_activated_convolution(f"{name}.spatial", x, channel_count, 3, stride)
            x = builder.add_convolution(f"{name}.expand", x, 4 * channel_count, gain=RESIDUAL_GAIN)
            if not block_index:
                builder.width = input_width
                shortcut = builder.add_convolution(
                    f"{name}.shortcut", shortcut, 4 * channel_count, stride=stride
                )
            x = builder.add_activation(name, builder.add_node("Add", name, shortcut, x), "relu")
    onnx.save(builder.build_classifier(x), path)


def write_whisper_tiny_encoder(path: Path) -> None:
    width, mel_count, frame_count, layer_count = 384, 80, 3000, 4
    builder, x = ConvNetBuilder(width), "x"
    for name, input_width, stride in ("conv1", mel_count, 1), ("conv2", width, 2):
        weight = builder.generate_noise((3 * input_width) ** -0.5, width, input_width, 3)
        bias = builder.generate_noise(0.02, width)
        x = builder.add_node("Conv", name, x, weight, bias, strides=[stride], pads=[1, 1])
        x = builder.add_node("Gelu", f"{name}.gelu", x)
    x = builder.add_node("Transpose", "tokens", x, perm=[0, 2, 1])
    x = builder.add_node("Add", "embedded", x, builder.generate_noise(0.5, frame_count // 2, width))
    for index in range(layer_count):
        x = builder.add_layer(f"layer{index}", x)
    builder.add_layer_norm("y", x)
    onnx.save(builder.build_model([1, mel_count, frame_count], [1, frame_count // 2, width]), path)


def run_example_script(name: str, path: Path) -> None:
    subprocess.run([sys.executable, harness.ROOT / "examples" / name, path], check=True)


MODELS: dict[str, Callable[[Path], object]] = {
    "mobilenetv2": partial(write_inverted_residual_network, MOBILENETV2_GROUPS, "relu6", False),
    "resnet50": write_resnet50,
    "transformer": harness.write_transformer,
    "mobilenetv4-768": partial(run_example_script, "make_mobilenetv4.py"),
    "efficientnet-b0": partial(
        write_inverted_residual_network, EFFICIENTNET_B0_GROUPS, "silu", True
    ),
    "whisper-tiny-encoder": write_whisper_tiny_encoder,
    "trivial": lambda path: large_models.write_deep_model(path, 4),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {', '.join(MODELS)}")
    parser.add_argument("directory", metavar="OUT_DIR", type=Path, help="existing models are kept")
    parser.add_argument("names", metavar="NAME", nargs="*", default=[], help="default: all")
    options = parser.parse_args()
    if unknown_names := [name for name in options.names if name not in MODELS]:
        parser.error(f"no model named {unknown_names[0]}; choose from {', '.join(MODELS)}")
    options.directory.mkdir(parents=True, exist_ok=True)
    for name in options.names or MODELS:
        path = options.directory / f"{name}.onnx"
        if not path.exists():
            temporary_path = path.with_suffix(".part.onnx")
            MODELS[name](temporary_path)
            temporary_path.replace(path)


if __name__ == "__main__":
    main()
