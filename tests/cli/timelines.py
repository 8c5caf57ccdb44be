"""Reads the timeline of `decrest run`, and sums its peak currents independently of the command."""

import json
from typing import NamedTuple


class Span(NamedTuple):
    """One execution of a subgraph. Times are integers, so that adjacent spans never overlap."""

    start_ns: int
    end_ns: int
    model: str | None
    unit: str
    thread_id: int
    request: int
    peak_a: float
    limit_a: float


class Level(NamedTuple):
    """The summed peak at the start of `span`, and the number of (model, unit) pairs in it."""

    span: Span
    peak_a: float
    term_count: int


def read_events(path):
    return json.loads(path.read_text())["traceEvents"]


def read_spans(path):
    events = read_events(path)
    units = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    return [
        Span(
            start_ns=round(1e3 * event["ts"]),
            end_ns=round(1e3 * (event["ts"] + event["dur"])),
            model=event["args"].get("model"),
            unit=units[event["tid"]],
            thread_id=event["tid"],
            request=event["args"]["request"],
            peak_a=event["args"]["peak_a"],
            limit_a=event["args"]["current_limit_a"] or float("inf"),
        )
        for event in events
        if event["ph"] == "X"
    ]


def compute_levels(spans):
    levels, running_spans = [], []
    for span in sorted(spans, key=lambda span: (span.start_ns, span.end_ns)):
        running_spans = [other for other in running_spans if other.end_ns > span.start_ns] + [span]
        peaks_a = {}
        for other in running_spans:
            key = other.model, other.unit
            peaks_a[key] = max(peaks_a.get(key, 0), other.peak_a)
        levels.append(Level(span, sum(peaks_a.values()), len(peaks_a)))
    return levels
