"""Export the networks that the benchmarks and acceptance checks use.

The image models are timm's (Apache-2.0). Those that write_seeded_model() exports have random
weights. The others are pretrained, and come from Hugging Face.
"""

import argparse
import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import huggingface_hub
import onnx
import timm
import torch
from onnxruntime import quantization
from onnxruntime.quantization.execution_providers import qnn

LARGE_NETWORK = "mobilenetv4_hybrid_large"
SMALL_NETWORK = "mobilenetv4_conv_small.e2400_r224_in1k"
DEMO_GRAPH = "mobilenetv4-768.graph.gz"


def generate_images(count: int, size: int) -> torch.Tensor:
    """Multi-scale noise for batch statistics. White noise would pool to identical features."""
    generator = torch.Generator().manual_seed(0)
    batch = torch.zeros(count, 3, size, size)
    for grid_size in (1, 8, size):
        noise = torch.randn(count, 3, grid_size, grid_size, generator=generator)
        amplitude = torch.rand(count, 1, 1, 1, generator=generator) * 1.5
        batch += amplitude * torch.nn.functional.interpolate(noise, size, mode="bilinear")
    return batch


def randomize_weights(model: torch.nn.Module, calibration_count: int = 16) -> torch.nn.Module:
    """Gives `model` weights that behave like trained ones in the exporter and in fp16."""
    model.eval()
    with torch.no_grad():
        # The exporter merges equal tensors, and a compiler may drop zeros and ones.
        for key, weight in model.named_parameters():
            weight += 0.02 * torch.randn_like(weight)
            if key.endswith("layer_scale.gamma"):
                weight += 0.2  # The default, 1e-5, switches the block off.
        norms = [m for m in model.modules() if isinstance(m, torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.train().momentum = 1.0
        if norms:
            model(generate_images(calibration_count, 224))
    return model.eval()


def export_model(model: torch.nn.Module, size: int, path: Path, dynamo: bool = False) -> None:
    torch.onnx.export(
        model,
        (torch.zeros(1, 3, size, size, dtype=next(model.parameters()).dtype),),
        path,
        input_names=["image"],
        output_names=["logits"],
        opset_version=18 if dynamo else 17,  # The dynamo exporter starts at 18.
        dynamo=dynamo,
        external_data=dynamo,
    )


def write_seeded_model(name: str, size: int, path: Path, **options: object) -> None:
    torch.manual_seed(0)
    export_model(randomize_weights(timm.create_model(name, **options)), size, path)


def write_pretrained_model(name: str, path: Path, dynamo: bool = False, half: bool = False) -> None:
    model = timm.create_model(name, pretrained=True).eval()
    export_model(model.half() if half else model, 224, path, dynamo)


class CalibrationReader:
    """Feeds white noise to the quantizer. generate_images() gives ranges too wide for 8 bits."""

    def __init__(self, sample_count: int, resolution: int) -> None:
        torch.manual_seed(0)
        self.batches = iter(torch.randn(sample_count, 1, 3, resolution, resolution))

    def get_next(self) -> dict[str, object] | None:
        batch = next(self.batches, None)
        return None if batch is None else {"image": batch.numpy()}


def write_quantized_model(
    float_path: Path,
    resolution: int,
    activation_type: quantization.QuantType,
    sample_count: int,
    path: Path,
) -> None:
    """Quantizes for QNN, with 8-bit weights per channel. Overwrites `float_path`."""
    quantization.quant_pre_process(float_path, float_path, skip_symbolic_shape=True)
    model = onnx.load(float_path)
    del model.metadata_props[:]  # qnn_preprocess_model fails on any entry.
    onnx.save(model, float_path)
    qnn.qnn_preprocess_model(float_path, float_path)
    # The HTP rejects a LayerNormalization whose scale is signed, and it would run on the CPU.
    unsigned_scales = {
        node.input[1]: [{"quant_type": quantization.QuantType.QUInt8, "symmetric": False}]
        for node in onnx.load(float_path).graph.node
        if node.op_type == "LayerNormalization"
    }
    config = qnn.get_qnn_qdq_config(
        float_path,
        CalibrationReader(sample_count, resolution),
        activation_type=activation_type,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
        init_overrides=unsigned_scales,
    )
    quantization.quantize(float_path, path, config)


def write_small_quantized_model(activation_type: quantization.QuantType, path: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        float_path = Path(directory, "float.onnx")
        write_pretrained_model(SMALL_NETWORK, float_path)
        write_quantized_model(float_path, 224, activation_type, 16, path)


def write_minilm(path: Path) -> None:
    source = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copyfile(source, path)


def write_demo_graph(path: Path) -> None:
    """Writes the 768 x 768 graph without weights, which examples/make_mobilenetv4.py fills in."""
    write_seeded_model(LARGE_NETWORK, 768, path)
    model = onnx.load_model_from_string(path.read_bytes())
    for weight in model.graph.initializer:
        weight.ClearField("raw_data")
    onnx.helper.strip_doc_string(model)
    path.write_bytes(gzip.compress(model.SerializeToString(deterministic=True), mtime=0))


MODELS: dict[str, Callable[[Path], None]] = {
    **{
        f"mobilenetv4-{size}": partial(write_seeded_model, LARGE_NETWORK, size)
        for size in (224, 512, 768, 1024)
    },
    **{
        f"hiera-{size}": partial(write_seeded_model, "hiera_tiny_224", size, img_size=(size, size))
        for size in (224, 384)
    },
    "vit": partial(write_pretrained_model, "vit_small_patch16_224.augreg_in21k_ft_in1k"),
    "resnet50": partial(write_pretrained_model, "resnet50.a1_in1k"),
    "mobilenetv4-small": partial(write_pretrained_model, SMALL_NETWORK),
    "mobilenetv4-small-dynamo": partial(write_pretrained_model, SMALL_NETWORK, dynamo=True),
    "mobilenetv4-small-fp16": partial(write_pretrained_model, SMALL_NETWORK, half=True),
    "mobilenetv4-small-a8": partial(write_small_quantized_model, quantization.QuantType.QUInt8),
    "mobilenetv4-small-a16": partial(write_small_quantized_model, quantization.QuantType.QUInt16),
    "minilm": write_minilm,
    # Held out: no constant is fitted or tuned to these two.
    "convnext": partial(write_seeded_model, "convnext_tiny", 224),
    "efficientnet": partial(write_seeded_model, "efficientnet_b0", 224),
}


def write_atomically(write_file: Callable[[Path], None], path: Path) -> None:
    """Calls `write_file` in a temporary directory and renames, so `path` is never partial."""
    print(f"writing {path}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=path.parent) as directory:
        write_file(Path(directory, path.name))
        # External data goes first: the model's file marks the export as done.
        for file in sorted(Path(directory).iterdir(), key=lambda file: file.name == path.name):
            file.replace(path.with_name(file.name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {', '.join(MODELS)}")
    parser.add_argument("directory", metavar="OUT_DIR", type=Path, help="existing models are kept")
    parser.add_argument("names", metavar="NAME", nargs="*", default=[], help="default: all")
    parser.add_argument("--demo-graph", action="store_true", help=f"only rewrite {DEMO_GRAPH}")
    args = parser.parse_args()
    names = [name.removesuffix(".onnx") for name in args.names]
    if unknown_names := [name for name in names if name not in MODELS]:
        parser.error(f"no model named {unknown_names[0]}; choose from {', '.join(MODELS)}")
    if args.demo_graph:
        if names:
            parser.error("--demo-graph takes no NAME")
        write_atomically(write_demo_graph, args.directory / DEMO_GRAPH)
        return
    for name in names or MODELS:
        path = args.directory / f"{name}.onnx"
        if not path.exists():
            write_atomically(MODELS[name], path)


if __name__ == "__main__":
    main()
