"""decrest trace rejects input beyond a documented limit, with bounded CPU time and memory.

Its inputs are a capture (a power meter's recording, in CSV or Joulescope's JLS format), a
profiler's layer timings, and marks (the timestamps of the inferences).
"""

import os
import resource
import struct
import subprocess

import pytest
from conftest import PROGRAM, is_sanitized

pytestmark = pytest.mark.skipif(is_sanitized(), reason="sanitizers exceed the memory limit")

HEADER = b"time (s),current (A)\n"
ROWS = HEADER + b"".join(b"%d.0e-5,1\n" % i for i in range(10))
HUGE_SIZE = 1 << 36


def compute_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return struct.pack("<I", crc ^ 0xFFFFFFFF)


def build_jls_header(chunk_size):
    """Returns a JLS file header and the header of one chunk of `chunk_size` bytes."""
    headers = [b"jlsfmt\r\n \n \x1a  \xb2\x1c" + struct.pack("<QI", 0, 1 << 24)]
    headers.append(bytes(16) + struct.pack("<IQ", 0x22 | 1 << 16, chunk_size))
    return b"".join(header + compute_crc32c(header) for header in headers)


@pytest.fixture
def run_trace(tmp_path):
    """Runs trace with one more argument: a file of `content`, extended sparsely to `size` bytes."""

    def run_command(*arguments, content, size=0, memory_limit_mb=96):
        def set_limits():
            resource.setrlimit(resource.RLIMIT_DATA, (memory_limit_mb << 20, memory_limit_mb << 20))
            resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

        (tmp_path / "rows.csv").write_bytes(ROWS)
        path = tmp_path / "file"
        path.write_bytes(content)
        os.truncate(path, max(size, len(content)))
        command = [PROGRAM, "trace", *arguments, path]
        process = subprocess.run(
            command, cwd=tmp_path, preexec_fn=set_limits, capture_output=True, text=True
        )
        path.unlink()
        return process

    return run_command


LAYERS_ARGUMENTS = ("rows.csv", "--layers")
# name: (arguments, function that returns the content, file size, expected message)
LIMITS = {
    "columns": ((), lambda: (b"1," * 256 + b"1\n") * 9, 0, "more than 256 columns"),
    "row": (
        (),
        lambda: ROWS + b"1,1\n" + b"#" * 9000 + b"1" * (1 << 20),
        HUGE_SIZE // 1024,
        "8192",
    ),
    "gap": ((), lambda: ROWS + b"700,1\n", 0, "the limit for all gaps is 671 s"),
    "repeated timestamp": ((), lambda: ROWS + b"1e-4,1\n" * 252_000, 0, "more than 250000 rows"),
    "pulses": (
        ("--rate", "1e5", "--marker", "pin"),
        lambda: b"current (A),pin\n" + b"1,0\n1,1\n" * 250_001,
        0,
        "more than 250000 pulses",
    ),
    "marks": (("rows.csv", "--marks"), lambda: b"[1]", HUGE_SIZE, "limit of 4194304"),
    "JLS chunk": ((), lambda: build_jls_header(33 << 20), HUGE_SIZE, "the limit is 33554432"),
    "zeros": ((), lambda: b"", HUGE_SIZE, "unknown format; expected Joulescope JLS"),
    "zeros in UTF-16": (
        (),
        lambda: b"\xff\xfe",
        HUGE_SIZE,
        "NUL character follows the UTF-16 byte order mark",
    ),
    "timings": (LAYERS_ARGUMENTS, lambda: b"[{", 2_000_000_001, "limit of 2000000000"),
    "timings of zeros": (
        LAYERS_ARGUMENTS,
        lambda: b"",
        2_000_000_000,
        "unknown format of layer timings",
    ),
    "name": (
        LAYERS_ARGUMENTS,
        lambda: b"name,cycles\n" + b"x" * 4097 + b",1\n",
        0,
        "longer than 4096 bytes",
    ),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_error_names_exceeded_limit(run_trace, limit):
    arguments, build_content, size, expected_message = LIMITS[limit]
    process = run_trace(*arguments, content=build_content(), size=size)
    assert process.returncode == 1, process.stderr
    assert expected_message in process.stderr, process.stderr


def test_event_limit_is_reached_within_256_mb(run_trace):
    process = run_trace(
        *LAYERS_ARGUMENTS, content=b"name,cycles\n" + b"a,1\n" * 4_000_001, memory_limit_mb=256
    )
    assert process.returncode == 1, process.stderr
    assert "more than 4000000 events" in process.stderr, process.stderr


def test_reads_capture_larger_than_memory_limit(run_trace):
    sample_count = 60_000_000
    process = run_trace(
        "--json", content=b"\xf1" + struct.pack("<f", 1e6), size=5 + 4 * sample_count
    )
    assert process.returncode == 0, process.stderr
    assert f'"samples": {sample_count}' in process.stdout, process.stderr


def test_reads_deeply_nested_json_with_large_values(run_trace):
    args = b"[" * 1_000_000 + b'"%s"' % (b"x" * 20_000_000) + b"]" * 1_000_000
    event = b'[{"name": "a", "ph": "X", "ts": 0, "dur": 1, "args": %s}]' % args
    process = run_trace(*LAYERS_ARGUMENTS, content=event)
    assert process.returncode == 0, process.stderr
