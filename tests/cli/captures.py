"""Simulated captures and a profiler's layer timings, with known ground truth.

A capture is a current meter's recording, and a run is one inference.
"""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Network:
    """Sequential layers, each with a constant current above the idle current."""

    durations_s: np.ndarray
    currents_a: np.ndarray
    names: tuple = ()

    @classmethod
    def generate_random(cls, seed, layer_count=30, latency_s=0.02):
        """Random durations and 0.6 to 1.6 A, with a burst of three layers at 2.6 to 3.2 A."""
        rng = np.random.default_rng([seed, 1])
        durations_s = rng.uniform(0.3, 1.7, layer_count)
        currents_a = rng.uniform(0.6, 1.6, layer_count)
        burst_index = rng.integers(1, layer_count - 3)
        currents_a[burst_index : burst_index + 3] = rng.uniform(2.6, 3.2, 3)
        return cls(durations_s * latency_s / durations_s.sum(), currents_a)

    def scale_to_peak(self, peak_a):
        return replace(self, currents_a=self.currents_a * peak_a / self.peak_a)

    @property
    def edges_s(self):
        return np.concatenate([[0], np.cumsum(self.durations_s)])

    @property
    def latency_s(self):
        return self.durations_s.sum()

    @property
    def peak_a(self):
        return self.currents_a.max()

    @property
    def mean_a(self):
        return self.durations_s @ self.currents_a / self.latency_s


@dataclass
class Capture:
    """`run_count` inferences as a meter samples them. `starts_s` is meter time, without lag."""

    network: Network
    seed: int = 0
    run_count: int = 12
    rate_hz: float = 50e3
    gap_s: float = 0.01
    gap_jitter: float = 0.5  # half-width of a uniform distribution, as a fraction of gap_s
    latency_jitter: float = 0.003  # relative standard deviation of the latency
    lead_s: float = 0.1  # idle time at each end; a negative value truncates the outer runs
    idle_a: float = 0.25
    noise_a: float = 0.03
    lag_s: float = 0  # the sensor's delay; it also averages over lag_s / 2
    smoothing_s: float = 0  # the time constant of the supply's low-pass filter
    glitch_count: int = 0  # each adds 8 A for 0.2 ms
    dropout_count: int = 0  # each is 2 ms of NaN
    source_v: float = 3.8
    resistance_ohm: float = 0.1
    inductance_h: float = 2e-6

    def __post_init__(self):
        rng = np.random.default_rng([self.seed, 2])
        self.latency_factors = 1 + self.latency_jitter * rng.standard_normal(self.run_count)
        durations_s = self.network.latency_s * self.latency_factors
        periods_s = durations_s + self.gap_s * (
            1 + self.gap_jitter * rng.uniform(-1, 1, self.run_count)
        )
        self.starts_s = self.lead_s + np.cumsum(periods_s) - periods_s
        self.ends_s = self.starts_s + durations_s
        sample_count = int((self.ends_s[-1] + self.lead_s) * self.rate_hz)
        self.times_s = np.arange(sample_count) / self.rate_hz

        load_a = self.compute_sensed_load()
        if self.smoothing_s:
            impulse_response = np.exp(-np.arange(0, 7, 1 / (self.rate_hz * self.smoothing_s)))
            load_a = np.convolve(load_a, impulse_response / impulse_response.sum())[:sample_count]
        slope_a_per_s = np.gradient(load_a, 1 / self.rate_hz)
        self.samples_v = (
            self.source_v - self.resistance_ohm * load_a - self.inductance_h * slope_a_per_s
        )
        self.samples_v += 1e-3 * rng.standard_normal(sample_count)
        self.samples_a = self.idle_a + load_a + self.noise_a * rng.standard_normal(sample_count)
        for index in rng.integers(0, sample_count, self.glitch_count):
            self.samples_a[index : index + max(1, int(2e-4 * self.rate_hz))] += 8
        for index in rng.integers(1, sample_count * 0.9, self.dropout_count):
            self.samples_a[index : index + int(2e-3 * self.rate_hz)] = np.nan

    def compute_layer_edges_s(self):
        """Returns the times of the layer boundaries, with one row per run."""
        return self.starts_s[:, None] + self.latency_factors[:, None] * self.network.edges_s

    def compute_sensed_load(self):
        """Returns the current above idle at each sample, after the sensor's lag and averaging."""
        currents_a = np.tile(np.append(self.network.currents_a, 0), self.run_count)[:-1]
        edges = np.maximum.accumulate(self.compute_layer_edges_s().ravel())
        charge = np.concatenate([[0], np.cumsum(currents_a * np.diff(edges))])
        centers_s = self.times_s + 0.5 / self.rate_hz - self.lag_s
        width_s = max(1 / self.rate_hz, self.lag_s / 2)
        end_charge, start_charge = (
            np.interp(centers_s + side * width_s / 2, edges, charge) for side in (1, -1)
        )
        return (end_charge - start_charge) / width_s

    def save_samples(self, path, voltage=False, marker=False):
        columns = {"time (s)": self.times_s, "current (A)": self.samples_a}
        if voltage:
            columns["voltage (V)"] = self.samples_v
        if marker:
            started_count = np.searchsorted(self.starts_s, self.times_s, "right")
            columns["pin"] = started_count > np.searchsorted(self.ends_s, self.times_s, "right")
        return write_csv(path, columns)

    def save_layers(self, path, offset_s=0, drift=0):
        """Writes profiler times, where meter time = offset_s + (1 + drift) * profiler time."""
        times_s = (self.compute_layer_edges_s() - offset_s) / (1 + drift)
        names = self.network.names or [f"layer{i}" for i in range(times_s.shape[1] - 1)]
        rows = [
            f"{run_index},{name},{edges[i]:.9f},{edges[i + 1]:.9f}\n"
            for run_index, edges in enumerate(times_s)
            for i, name in enumerate(names)
        ]
        path.write_text("run,name,start (s),end (s)\n" + "".join(rows))
        return path


def simulate_back_to_back(network, **options):
    """Returns a capture without idle time that starts and ends during an inference."""
    return Capture(network, **{"gap_s": 0, "lead_s": -0.37 * network.latency_s, **options})


def write_csv(path, columns):
    """`columns` maps each column header to its values."""
    values = np.column_stack(list(columns.values()))
    row_format = ",".join(["%.9g"] * len(columns)) + "\n"
    path.write_text(",".join(columns) + "\n" + row_format * len(values) % tuple(values.ravel()))
    return path
