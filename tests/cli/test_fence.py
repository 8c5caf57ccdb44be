"""A fence idles the NPU's matrix unit for --pause ms, for any tensor size, rank and type.

A fence is the default barrier that `split` inserts: dummy ops that delay a tensor, bit-exactly.
"""

from functools import partial

import fake_device
import networks
import numpy as np
import pytest

LARGE_IMAGE = (1, networks.CHANNEL_COUNT, 96, 96)
SMALL_NETWORKS = {
    "conv": networks.build_chain,
    "matmul-rank-2": partial(networks.build_perceptron, (1, 256), has_bias=False),
    "matmul-rank-3-bias": partial(networks.build_perceptron, (1, 16, 64), has_bias=True),
    "matmul-rank-4": partial(networks.build_perceptron, (1, 4, 32, 64), has_bias=False),
    "u16": partial(networks.build_quantized, np.uint16),
    "branches": networks.build_parallel_branches,
}
LARGE_NETWORKS = {
    "large-conv": partial(networks.build_chain, LARGE_IMAGE),
    "large-matmul": partial(networks.build_perceptron, (1, 1500, 384), has_bias=False),
    "large-matmul-bias": partial(networks.build_perceptron, (1, 197, 768), has_bias=True),
    "large-u8": partial(networks.build_quantized, np.uint8, LARGE_IMAGE),
}


@pytest.mark.parametrize("name", [*SMALL_NETWORKS, *LARGE_NETWORKS])
def test_idle_time_matches_requested_pause(decrest, save_model, name):
    pause_s, is_small = 0.3e-3, name in SMALL_NETWORKS
    model = save_model((SMALL_NETWORKS | LARGE_NETWORKS)[name]())
    output_check = "emulator" if is_small else "cpu"
    result = decrest.force_split(
        model, "--at=block1", "--pause", 1e3 * pause_s, "--verify", output_check
    )
    (barrier,), effect = result["barriers"], result["effect"]
    assert barrier["pause_s"] == pytest.approx(pause_s, rel=0.2)
    assert effect["after_latency_s"] - effect["before_latency_s"] == pytest.approx(pause_s, rel=0.3)
    assert result["identical_on"] == output_check


def test_shortest_fence_compiles_before_conv_without_bias(decrest, save_model):
    model = save_model(fake_device.build_network("cc"))
    (barrier,) = decrest.force_split(model, "--at=t0", "--pause=0", "--verify=cpu")["barriers"]
    assert barrier["pause_s"] < 0.05e-3
