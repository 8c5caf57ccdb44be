"""Simulated captures with the disturbances of real recordings, and their ground truth.

A run is one inference of the model under test. Each scenario fills a Timeline. The network, the
sample rate, the noise and the supply's smoothing are drawn from the seed.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from captures import Network, write_csv

IDLE_A, SUPPLY_V = 0.2, 3.8
LATENCY_TOLERANCE, LEVEL_TOLERANCE = 0.03, 0.05


def generate_network(rng):
    """Returns 8 to 40 layers in 10 to 40 ms, one of them hot. A third repeat a block."""
    layer_count = int(rng.integers(8, 41))
    durations_s, currents_a = rng.uniform(0.4, 1.6, layer_count), rng.uniform(0.5, 1.7, layer_count)
    if rng.random() < 1 / 3:
        block_size = int(rng.integers(2, 4))
        for values in (durations_s, currents_a):
            values[1:-1] = np.resize(values[1 : 1 + block_size], layer_count - 2)
    durations_s *= rng.uniform(0.01, 0.04) / durations_s.sum()
    hot_index = rng.integers(layer_count)
    durations_s[hot_index], currents_a[hot_index] = rng.uniform(1e-3, 2e-3), rng.uniform(2.3, 3.4)
    return Network(durations_s, currents_a)


class Timeline:
    def __init__(self, seed):
        self.rng = np.random.default_rng([seed, 7])
        self.network = generate_network(self.rng)
        self.rate_hz = float(self.rng.choice([1e4, 2e4, 5e4]))
        self.noise_a = self.rng.uniform(0.01, 0.05)
        self.smoothing_s = float(self.rng.choice([0, 5e-5]))
        self.time_s = 0.2
        self.loads = []  # (start_s, end_s, current_a)
        self.runs = []  # (layer edges in seconds, network)
        self.regular_runs = []  # those that the result should describe
        self.pin = None  # maps the times and the true marker to the recorded marker
        self.distort = lambda times_s, samples_a: samples_a

    @property
    def latency_s(self):
        return self.network.latency_s

    def add_network(self, network, gap_s):
        edges_s = self.time_s + network.edges_s
        self.loads += zip(edges_s[:-1], edges_s[1:], network.currents_a, strict=True)
        self.time_s = edges_s[-1] + gap_s
        return edges_s

    def add_runs(self, count=24, gap=0.6, stretch=1, gain=1, jitter=0, layer_jitter=0):
        """`gap` is a fraction of the latency, or a function that draws one."""
        for _ in range(count):
            noise = self.rng.standard_normal(1 + len(self.network.durations_s))
            factors = stretch * (1 + jitter * noise[0]) * (1 + layer_jitter * noise[1:])
            network = Network(self.network.durations_s * factors, self.network.currents_a * gain)
            gap_s = self.latency_s * (gap() if callable(gap) else gap)
            self.runs.append((self.add_network(network, gap_s), network))
            if stretch == 1:
                self.regular_runs.append(network)
        return self

    def add_pulses(self, starts_s, durations_s, currents_a):
        self.loads += zip(
            *np.broadcast_arrays(starts_s, starts_s + durations_s, currents_a), strict=True
        )
        return self

    def insert_pauses(self, count, duration_s):
        layer_count = len(self.network.durations_s)
        indices = self.rng.choice(np.arange(2, layer_count - 1), count, replace=False)
        self.network = Network(
            np.insert(self.network.durations_s, indices, duration_s),
            np.insert(self.network.currents_a, indices, 0.1),
        )
        return self

    def set_distortion(self, distort):
        self.distort = distort
        return self

    def set_pin(self, pin):
        self.pin = pin
        return self

    def get_truth(self):
        """Returns the medians over the regular runs, by their keys in the result."""
        runs = self.regular_runs
        return {
            "latency_s": np.median([run.latency_s for run in runs]),
            "peak": self.network.peak_a,
            "energy_j": np.median([SUPPLY_V * run.mean_a * run.latency_s for run in runs]),
        }

    def list_marks_s(self):
        return [float(time_s) for edges_s, _ in self.runs for time_s in edges_s[[0, -1]]]

    def save_samples(self, path):
        """Each sample is the mean current over its interval."""
        edges_s = np.arange(int((self.time_s + 0.1) * self.rate_hz) + 1) / self.rate_hz
        starts_s, ends_s, currents_a = np.array(self.loads).T
        step_times_s = np.concatenate([starts_s, ends_s])
        order = np.argsort(step_times_s)
        levels_a = np.cumsum(np.concatenate([currents_a, -currents_a])[order])
        charge = np.concatenate([[0], np.cumsum(levels_a[:-1] * np.diff(step_times_s[order]))])
        load_a = np.diff(np.interp(edges_s, step_times_s[order], charge)) * self.rate_hz
        if self.smoothing_s:
            response = np.exp(-np.arange(0, 7, 1 / (self.rate_hz * self.smoothing_s)))
            load_a = np.convolve(load_a, response / response.sum())[: len(load_a)]
        times_s = edges_s[:-1]
        samples_a = IDLE_A + load_a + self.noise_a * self.rng.standard_normal(len(times_s))
        columns = {"time (s)": times_s, "current (A)": self.distort(times_s, samples_a)}
        if self.pin:
            marker = np.searchsorted(self.list_marks_s(), times_s, "right") % 2
            columns["gpi0"] = self.pin(times_s, marker)
        return write_csv(path, columns)

    def save_layers(self, path):
        rows = [
            f"{run_index},layer{i},{start_s + 3.3:.7f},{end_s + 3.3:.7f}\n"
            for run_index, (edges_s, _) in enumerate(self.runs)
            for i, (start_s, end_s) in enumerate(pairwise(edges_s))
        ]
        path.write_text("run,name,start (s),end (s)\n" + "".join(rows))
        return path


def add_loading(timeline):
    levels_a = timeline.rng.uniform(0.6, 1.2, 150)
    timeline.add_network(Network(timeline.rng.uniform(2e-3, 12e-3, 150), levels_a), 0.1)
    return timeline


def add_second_model(timeline):
    other_network = generate_network(timeline.rng)
    for _ in range(16):
        timeline.add_runs(1, gap=0.012 / timeline.latency_s)
        timeline.add_network(other_network, 0.012)
    return timeline


def add_spikes(timeline):
    count, uniform = int(25 * timeline.time_s), timeline.rng.uniform
    return timeline.add_pulses(
        uniform(0, timeline.time_s, count), uniform(1e-3, 4e-3, count), uniform(0.3, 1.5, count)
    )


def raise_idle(timeline):
    return timeline.add_pulses(np.array([0.1]), timeline.time_s - 0.05, 0.3)


def shorten_hot_layer(timeline):
    network = timeline.network
    is_hot = network.currents_a == network.peak_a
    timeline.network = replace(network, durations_s=np.where(is_hot, 6e-4, network.durations_s))
    return timeline


def drop_samples(timeline, value):
    starts_s = timeline.rng.uniform(0.2, timeline.time_s, 4)

    def distort(times_s, samples_a):
        offsets_s = times_s[:, None] - starts_s
        return np.where(((offsets_s > 0) & (offsets_s < 6e-3)).any(axis=1), value, samples_a)

    return timeline.set_distortion(distort)


def add_pin_glitches(times_s, marker):
    marker[np.flatnonzero(marker)[37::151]] = 0
    return marker


SCENARIOS = {
    "clean": lambda t: t.add_runs(),
    "three runs": lambda t: t.add_runs(3),
    "jitter": lambda t: t.add_runs(gap=lambda: t.rng.uniform(0.2, 2), jitter=0.08),
    "layer jitter": lambda t: shorten_hot_layer(t).add_runs(layer_jitter=0.1),
    "random arrivals": lambda t: t.add_runs(gap=lambda: 0.03 + t.rng.exponential(0.3)),
    "back to back": lambda t: t.add_runs(gap=0, jitter=0.01),
    "short gaps": lambda t: t.add_runs(gap=0.02, jitter=0.03),
    "throttled": lambda t: t.add_runs(12).add_runs(12, stretch=1.7, gain=0.6),
    "mostly throttled": lambda t: t.add_runs(6).add_runs(18, stretch=1.2, gain=0.78),
    "throttled, back to back": lambda t: t.add_runs(16, gap=0).add_runs(10, 0, 1.4, 0.7),
    "warm-up": lambda t: t.add_runs(1, stretch=8, gain=0.5).add_runs(10),
    "loading": lambda t: add_loading(t).add_runs(12),
    "loading, back to back": lambda t: add_loading(t).add_runs(12, gap=0),
    "second model": add_second_model,
    "spikes": lambda t: add_spikes(t.add_runs()),
    "display": lambda t: t.add_runs(gap=1.37).add_pulses(
        np.arange(0, t.time_s, 1 / 60), 2e-3, 0.35
    ),
    "raised idle": lambda t: raise_idle(t.add_runs(gap=0.9)),
    "raised idle, random gaps": lambda t: raise_idle(t.add_runs(gap=lambda: t.rng.uniform(0.2, 2))),
    "idle drift": lambda t: t.add_runs().set_distortion(lambda s, a: a + 0.3 * s / s[-1]),
    "CPU node": lambda t: t.insert_pauses(1, t.latency_s / 7).add_runs(),
    "CPU node, back to back": lambda t: t.insert_pauses(1, t.latency_s / 7).add_runs(gap=0),
    "barriers": lambda t: t.insert_pauses(4, t.latency_s / 12).add_runs(gap=0.15),
    "missing samples": lambda t: drop_samples(t.add_runs(), np.nan),
    "zeros": lambda t: drop_samples(t.add_runs(), 0),
    "charging": lambda t: t.add_runs().set_distortion(lambda s, a: a - 1.6),
    "marker glitches": lambda t: t.add_runs().set_pin(add_pin_glitches),
    "inverted marker": lambda t: t.add_runs().set_pin(lambda s, marker: 1 - marker),
    "unrelated pin": lambda t: t.add_runs().set_pin(lambda s, marker: s * 59.94 % 1 < 0.5),
}


def simulate(scenario, seed):
    return SCENARIOS[scenario](Timeline(seed))


def is_accurate(inference, truth):
    return inference is not None and all(
        abs(inference[key] / value - 1)
        <= (LATENCY_TOLERANCE if key == "latency_s" else LEVEL_TOLERANCE)
        for key, value in truth.items()
    )
