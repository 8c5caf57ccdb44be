"""Helpers for the tests of decrest sweep.

A sweep lowers a bench supply's voltage in steps until the device throttles. `supply` is a
FakeSupply, and a variant is a model to run, as the operand "NAME,PEAK_A,ENERGY_MJ[,COMMAND]".
"""

import csv

MAX_SUPPLY_V, MIN_SUPPLY_V = 3.5, 3.25  # the default range of a test sweep
THIRD_STEP_COMMAND = ":SOUR2:VOLT 3.480"


def build_sweep_arguments(supply, /, *variants, **overrides):
    """`overrides` replace the default options. None omits an option, and True makes it a flag."""
    options = {
        "supply": supply.address, "channel": supply.channel, "from": MAX_SUPPLY_V,
        "to": MIN_SUPPLY_V, "limit": 3.2, "cell_removed": True, "output": "sweep.csv",
        "repeats": 1, "cool": 0, "pace": 0,
    } | overrides  # fmt: skip
    return [
        "sweep",
        *(variants or [f"original,3.12,88.6,{supply.build_dut_command(3.12)}"]),
        *(
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in options.items()
            if value is not None
        ),
    ]


def run_sweep(decrest, supply, /, *variants, **overrides):
    """Returns the JSON of a sweep that must succeed."""
    return decrest.run_json(*build_sweep_arguments(supply, *variants, **overrides))


def read_rows(decrest):
    lines = (decrest.directory / "sweep.csv").read_text().splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))


def read_states(decrest):
    return [row["state"] for row in read_rows(decrest)]


def call_on_command(supply, command, action):
    """Calls `action` each time that `supply` receives `command`, before it executes it."""

    def inspect_line(line):
        if line == command:
            action()

    supply.inject_fault = inspect_line


def expect_abort(decrest, supply, /, *variants, **overrides):
    """Asserts that the sweep fails and restores the voltage. Returns the error message."""
    result = decrest.run(*build_sweep_arguments(supply, *variants, **overrides), "--json")
    assert result.status == 1, result.stderr
    assert supply.settings["VOLT"] == MAX_SUPPLY_V
    assert "set to 3.500 V again" in result.json["error"]["message"]
    return result.json["error"]["message"]


def expect_rejection(decrest, supply, /, *variants, status=1, **overrides):
    """Asserts that the sweep fails without changing the supply or a file. Returns the message."""
    previous_commands = supply.get_set_commands()
    arguments = build_sweep_arguments(supply, *variants, **overrides)
    message = decrest.expect_failure(*arguments, status=status)["message"]
    assert supply.get_set_commands() == previous_commands
    return message
