"""Starts the command from a wheel. It is outside the package, so that NumPy is not loaded."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "decrest", "decrest"), sys.argv)
