"""Export the torchvision networks that bench_latency and bench/survey.py use.

The weights are seeded and the quantization is calibrated on noise: the graphs are realistic, and
the outputs are meaningless. A name that ends in _w8a8 or _w8a16 is quantized.
"""

import argparse
import csv
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torchvision
from export_models import randomize_weights, write_atomically, write_quantized_model
from onnxruntime.quantization import QuantType

ACTIVATION_TYPES = {"w8a8": QuantType.QUInt8, "w8a16": QuantType.QUInt16}
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# The test set of bench/survey.py: network, resolution and precision. Nothing is tuned to these.
HELD_OUT_NETWORKS = [
    ("inception_v3", 512, "float"),
    ("regnet_y_3_2gf", 512, "float"),
    ("retinanet_resnet50_fpn", 512, "float"),
    ("mobilenet_v2", 1024, "float"),
    ("resnet34", 768, "w8a8"),
]

NetworkRunner = Callable[[torch.nn.Module, torch.Tensor], object]


class Pipeline(torch.nn.Module):  # type: ignore[misc]  # mypy runs without torch
    """ImageNet normalization, then `run_network` on the network and the normalized image."""

    def __init__(self, network: torch.nn.Module, run_network: NetworkRunner) -> None:
        super().__init__()
        self.network, self.run_network = network, run_network
        self.mean = torch.tensor(IMAGENET_MEAN).view(1, 3, 1, 1)
        self.deviation = torch.tensor(IMAGENET_DEVIATION).view(1, 3, 1, 1)

    def forward(self, image: torch.Tensor) -> object:
        return self.run_network(self.network, (image - self.mean) / self.deviation)


def run_classifier(network: torch.nn.Module, image: torch.Tensor) -> object:
    return network(image)


def run_segmenter(network: torch.nn.Module, image: torch.Tensor) -> object:
    return network(image)["out"].argmax(1).to(torch.uint8)


def run_detector(network: torch.nn.Module, image: torch.Tensor) -> object:
    """The raw outputs of the heads: apps decode boxes on the CPU."""
    return tuple(network.head(list(network.backbone(image).values())).values())


def build_pipeline(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    options: dict[str, object] = {}
    run_network = run_classifier
    if name in ("googlenet", "inception_v3"):
        options = {"aux_logits": False, "init_weights": False}
    elif name.startswith(("fcn", "retinanet")):
        options = {"weights_backbone": None}
        run_network = run_segmenter if name.startswith("fcn") else run_detector
    pipeline = Pipeline(torchvision.models.get_model(name, **options), run_network)
    return randomize_weights(pipeline, calibration_count=2)


def write_network(name: str, resolution: int, precision: str, path: Path) -> None:
    if precision in ACTIVATION_TYPES:
        with tempfile.TemporaryDirectory() as directory:
            float_path = Path(directory, "float.onnx")
            write_network(name, resolution, "float", float_path)
            write_quantized_model(float_path, resolution, ACTIVATION_TYPES[precision], 1, path)
        return
    image = torch.zeros(1, 3, resolution, resolution)
    torch.onnx.export(
        build_pipeline(name), (image,), path, input_names=["image"], opset_version=20, dynamo=False
    )


def read_networks(latency_path: Path) -> list[tuple[str, int, str]]:
    with latency_path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    networks = (
        (row["network"].split(":")[1], int(row["input_shape"].split("x")[-1]), row["precision"])
        for row in rows
    )
    return list(dict.fromkeys(networks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, help="existing models are not replaced")
    parser.add_argument(
        "latency_table",
        type=Path,
        nargs="?",
        help="export the networks of this table, instead of the survey's test set",
    )
    arguments = parser.parse_args()
    table = arguments.latency_table
    for name, resolution, precision in read_networks(table) if table else HELD_OUT_NETWORKS:
        path = arguments.output_directory / f"{name}_{resolution}_{precision}.onnx"
        if not path.exists():
            write_atomically(partial(write_network, name, resolution, precision), path)


if __name__ == "__main__":
    main()
