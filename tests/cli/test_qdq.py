"""Q-DQ barriers, and the accuracy table of `decrest split`.

A barrier is a node group that idles the NPU's matrix unit. The default kind, a fence, is bit-exact.
A Q-DQ barrier is a lossy QuantizeLinear-DequantizeLinear pair, which the compiler may fold away.
"""

import re

import networks
import numpy as np
import onnx
import oracle
import pytest

SAMPLE_COUNT = 16


def compute_scores(model, x):
    session = oracle.create_cpu_session(model)
    return np.concatenate([session.run(None, {"x": sample[None]})[0] for sample in x])


@pytest.fixture
def labelled_arguments(save_model, tmp_path):
    """The arguments for a classifier, with labelled samples on which its top-1 accuracy is 75%."""
    model = save_model(networks.build_classifier())
    x = networks.generate_samples(SAMPLE_COUNT)
    ranked_classes = np.argsort(-compute_scores(model, x))
    labels = ranked_classes[:, 0].copy()
    labels[:2], labels[2:4] = ranked_classes[:2, 2], ranked_classes[2:4, -1]
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "labels.npy", labels)
    return [model, "--inputs", "x.npy", "--labels", "labels.npy"]


def format_qdq_options(*tensors):
    """In these networks the compiler keeps a pair after a Relu, and folds one after a Conv."""
    return ["--barrier=qdq", *(f"--at={tensor}" for tensor in tensors)]


def test_pair_after_conv_is_rejected_as_folded(decrest, chain_model, output_path):
    command = ["split", chain_model, "-o", output_path, *format_qdq_options("conv2", "conv5")]
    error = decrest.expect_failure(*command)
    assert error["status"] == "unverified" and error["barriers"] == []
    assert [rejection["tensor"] for rejection in error["rejections"]] == ["conv2", "conv5"]
    for rejection in error["rejections"]:
        assert "folded" in rejection["reason"]
    assert "folded" in decrest.run(*command).stdout


@pytest.mark.parametrize("tensors", [[], ["block2"]])
def test_qdq_requires_real_samples(decrest, chain_model, output_path, tensors):
    error = decrest.expect_failure(
        "split", chain_model, "-o", output_path, "--force", *format_qdq_options(*tensors), status=2
    )
    assert "--inputs" in error["message"]


def test_accuracy_is_reported_for_each_barrier_count(
    decrest, labelled_arguments, output_path, tmp_path
):
    result = decrest.force_split(*labelled_arguments, *format_qdq_options("block2", "block5"))
    rows = result["accuracy"]
    assert [row["barriers"] for row in rows] == [0, 1, 2] and result["identical_on"] is None
    assert (rows[0]["max_error"], rows[0]["top1"], rows[0]["top5"]) == (0, 12 / 16, 14 / 16)
    assert set(rows[0]["origin"].values()) == {"measured"}

    onnx.checker.check_model(output_path, full_check=True)
    before, after = (
        compute_scores(model, np.load(tmp_path / "x.npy"))
        for model in (labelled_arguments[0], output_path)
    )
    error = np.linalg.norm(after - before) / np.linalg.norm(before)
    assert 0 < error < 0.02
    assert rows[2]["relative_error"] == pytest.approx(error, rel=0.05)
    assert rows[2]["max_error"] == pytest.approx(np.abs(after - before).max(), rel=0.05)
    assert rows[2]["top1_agreement"] == np.mean(after.argmax(1) == before.argmax(1))
    assert decrest.run_json("verify", output_path, *labelled_arguments[1:])["accuracy"] == [
        rows[0],
        rows[2],
    ]


def test_accuracy_is_reported_for_folded_pair(decrest, labelled_arguments, output_path):
    result = decrest.run(
        "split", *labelled_arguments, "-o", output_path, *format_qdq_options("conv2")
    )
    assert result.status == 1
    assert re.search(r"\n +0 +0.00000 +0.00 +100.00 +75.00 +87.50\n +1 ", result.stdout)


def test_top1_is_null_without_labels(decrest, labelled_arguments):
    rows = decrest.force_split(*labelled_arguments[:3], *format_qdq_options("block2"))["accuracy"]
    assert [(row["top1"], row["top5"]) for row in rows] == [(None, None)] * 2


@pytest.mark.parametrize("strategy", ["spread", "papr", "equal", "random"])
def test_no_single_conv_lies_between_two_pairs(decrest, labelled_arguments, strategy):
    barriers = decrest.force_split(
        *labelled_arguments, *format_qdq_options(), "-k8", "--strategy", strategy
    )["barriers"]
    blocks = sorted(int(barrier["tensor"].removeprefix("block")) for barrier in barriers)
    assert len(blocks) >= 2 and min(np.diff(blocks)) >= 2


def test_fences_preserve_accuracy(decrest, labelled_arguments):
    rows = decrest.force_split(*labelled_arguments, "-k", 2, "--verify", "cpu")["accuracy"]
    assert [(row["top1_agreement"], row["top1"]) for row in rows] == [(1, 12 / 16)] * 3


def test_label_count_must_match_sample_count(decrest, labelled_arguments, output_path, tmp_path):
    np.save(tmp_path / "labels.npy", np.zeros(SAMPLE_COUNT - 1, np.int64))
    error = decrest.expect_failure("split", *labelled_arguments, "-o", output_path, "--force")
    assert "labels.npy" in error["message"]
