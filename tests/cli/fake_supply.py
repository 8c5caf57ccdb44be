"""A fake Rigol DP800 power supply that serves SCPI on a loopback port or a pty.

One channel powers the fake device under test (DUT), the program sweep_device. They communicate
through files in one directory:

    terminals  written by the supply: "VOLTS BATTERY_PERCENT EXTERNAL_POWER"
    peak       written by the DUT: the peak current of its last run, in A
    off        exists while the DUT is shut down
"""

import contextlib
import os
import re
import select
import shlex
import socket
import threading

IDLE_A = 0.12
# The format of a setting's readback, by model. Without the suffix A, the resolution is lower.
SETTING_FORMATS = {
    "DP832A": ".3f", "DP821A": ".3f", "DP813A": ".3f", "DP811A": "06.3f", "DP813": ".2f",
    "DP811": "05.2f",
}  # fmt: skip
NO_REPLY, HALF_CLOSE, CLOSE = object(), object(), object()


class FakeSupply:
    """Tests may replace `inject_fault(line)`, which is called for each received line.

    It returns None to execute the line, or else the reply: a str, raw bytes, NO_REPLY, HALF_CLOSE
    or CLOSE.
    """

    def __init__(self, directory, dut_program, pty=False):
        self.directory, self.dut_program = directory, dut_program
        self.select_model("DP832A", channel=2)
        self.settings = {"VOLT": 3.7, "CURR": 1.0, "OVP:VAL": 33.0}
        self.switches = {"": "ON", ":OVP": "OFF"}  # by the suffix of ":OUTP"; "" is the output
        self.tripped_protection = None  # or "OVP" or "OCP"
        self.offset_v = 0  # terminal voltage minus set voltage
        self.battery_percent, self.external_power = 50, 0
        self.received_lines, self.unknown_lines, self.connection_count = [], [], 0
        self.inject_fault = lambda line: None
        self.write_terminal_state()

        self.stop_read_fd, self.stop_write_fd = os.pipe()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.pty_fds = os.openpty() if pty else ()
        if pty:
            self.address = os.ttyname(self.pty_fds[1])
        self.thread = threading.Thread(target=self.serve_clients)
        self.thread.start()

    def select_model(self, model, channel):
        """Emulates `model`, with the DUT on `channel`. Commands for other channels are unknown."""
        self.identity = f"RIGOL TECHNOLOGIES,{model},DP8B000000000,00.01.16"
        self.channel = channel
        self.setting_format = SETTING_FORMATS[model]
        is_single_channel = model.startswith("DP81")
        self.event_query = ":STAT:QUES?" if is_single_channel else f":STAT:QUES:INST:ISUM{channel}?"

    def close(self):
        os.close(self.stop_write_fd)
        self.thread.join()
        self.listener.close()
        for fd in (self.stop_read_fd, *self.pty_fds):
            os.close(fd)

    def build_dut_command(self, peak_a, slope_v_per_a=0.147):
        """Returns the shell command that runs a 20 ms model on the DUT."""
        return shlex.join(map(str, [self.dut_program, self.directory, 20, peak_a, slope_v_per_a]))

    def get_set_commands(self):
        """Returns the received lines that are not queries."""
        return [line for line in self.received_lines if "?" not in line]

    def get_commanded_voltages(self):
        """Includes the commands that an injected fault kept from executing."""
        return [float(line.split()[1]) for line in self.get_set_commands() if ":VOLT" in line]

    def get_terminal_v(self):
        return self.settings["VOLT"] + self.offset_v if self.switches[""] == "ON" else 0

    def write_terminal_state(self):
        """Replaces the file "terminals" atomically."""
        temporary_path = self.directory / "terminals.tmp"
        temporary_path.write_text(
            f"{self.get_terminal_v()} {self.battery_percent} {self.external_power}\n"
        )
        temporary_path.replace(self.directory / "terminals")

    def read_event_register(self):
        """Bit 0 is set if the DUT exceeded the current limit. Reading clears the register."""
        peak_path = self.directory / "peak"
        if not peak_path.exists():
            return "+0"
        was_limited = float(peak_path.read_text() or 0) > self.settings["CURR"]
        peak_path.unlink()
        return f"+{int(was_limited)}"

    def execute_line(self, line):
        source, channel = f":SOUR{self.channel}", f"CH{self.channel}"
        if match := re.fullmatch(rf"{source}:(VOLT|CURR) (\d+\.\d{{3}})", line) or re.fullmatch(
            rf":OUTP:(OVP:VAL) {channel},(\d+\.\d{{3}})", line
        ):
            self.settings[match[1]] = float(format(float(match[2]), self.setting_format))
            return NO_REPLY
        if match := re.fullmatch(rf":OUTP(:OVP) {channel},(ON)", line) or re.fullmatch(
            rf":OUTP() {channel},(OFF)", line
        ):
            self.switches[match[1]] = match[2]
            return NO_REPLY
        if line == self.event_query:
            return self.read_event_register()
        voltage_v = self.get_terminal_v()
        current_a = 0 if (self.directory / "off").exists() else IDLE_A
        replies = {
            "*IDN?": self.identity,
            f"{source}:VOLT?": format(self.settings["VOLT"], self.setting_format),
            f"{source}:CURR?": format(self.settings["CURR"], self.setting_format),
            f":OUTP:OVP:VAL? {channel}": format(self.settings["OVP:VAL"], self.setting_format),
            f":OUTP? {channel}": self.switches[""],
            f":OUTP:OVP? {channel}": self.switches[":OVP"],
            f":OUTP:OVP:QUES? {channel}": "YES" if self.tripped_protection == "OVP" else "NO",
            f":OUTP:OCP:QUES? {channel}": "YES" if self.tripped_protection == "OCP" else "NO",
            f":OUTP:MODE? {channel}": "CV",
            f":MEAS:ALL? {channel}": f"{voltage_v:.4f},{current_a:.4f},{voltage_v * current_a:.3f}",
        }
        if line not in replies:
            self.unknown_lines.append(line)
        return replies.get(line, NO_REPLY)

    def handle_line(self, line):
        self.received_lines.append(line)
        reply = self.inject_fault(line)
        if reply is None:
            reply = self.execute_line(line)
        if "?" not in line:
            self.write_terminal_state()
        return reply

    def wait_readable(self, fd):
        """Returns False once close() has been called."""
        return self.stop_read_fd not in select.select([fd, self.stop_read_fd], [], [])[0]

    def serve_connection(self, fd, connection=None):
        partial_line, is_half_closed = b"", False
        while self.wait_readable(fd) and (received_bytes := os.read(fd, 4096)):
            *lines, partial_line = (partial_line + received_bytes).split(b"\n")
            for line in lines:
                reply = self.handle_line(line.decode())
                if reply is CLOSE:
                    return
                if reply is HALF_CLOSE:
                    connection.shutdown(socket.SHUT_WR)
                    is_half_closed = True
                elif reply is not NO_REPLY and not is_half_closed:
                    os.write(fd, reply if isinstance(reply, bytes) else f"{reply}\n".encode())

    def serve_clients(self):
        if self.pty_fds:
            self.serve_connection(self.pty_fds[0])
        while self.wait_readable(self.listener):
            with self.listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
                self.connection_count += 1
                self.serve_connection(connection.fileno(), connection)
