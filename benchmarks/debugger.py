"""How quickly the debugger answers, measured from outside through a terminal of 160x48."""

import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import contextmanager
from pathlib import Path

from attrs import evolve
from common import compile_sources, print_table, real_network, seconds

import gpureplay
from gpureplay.recording.actions import Check
from gpureplay.text import format_size
from gpureplay_tui import Debugger
from gpureplay_tui.sources import samples

TUI = [sys.executable, "-c", "import gpureplay_tui.launch as go; go.debugger()"]
EMPTY = """
from textual.app import App
from textual.widgets import Label
class Empty(App):
    def compose(self):
        yield Label("Actions")
Empty().run()
"""
HOME, END = "\x1b[H", "\x1b[F"


class Terminal:
    def __init__(self, command, environment):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 48, 160, 0, 0))
        environment = (
            os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"} | environment
        )
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            list(map(str, command)), stdin=slave, stdout=slave, stderr=slave, env=environment
        )
        os.close(slave)

    def wait_for(self, text):
        seen = b""
        while text.encode() not in seen:
            if not select.select([self.master], [], [], 30)[0]:
                sys.exit(f"the screen never showed '{text}'")
            seen = seen[-100:] + os.read(self.master, 1 << 16)
        return time.perf_counter()

    def drain(self, duration):
        end = time.perf_counter() + duration
        while select.select([self.master], [], [], max(0, end - time.perf_counter()))[0]:
            os.read(self.master, 1 << 16)

    def press(self, key, text):
        """Seconds until the text that the key brings up has been written to the terminal."""
        self.drain(0.15)
        began = time.perf_counter()
        os.write(self.master, key.encode())
        return self.wait_for(text) - began

    @property
    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])


@contextmanager
def opened(command, **environment):
    terminal = Terminal(command, environment)
    try:
        yield terminal
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.master)


def first_frames(folder):
    commands = {
        "empty Textual app": [sys.executable, "-c", EMPTY],
        "digits": [*TUI, "digits"],
        "alexnet": [*TUI, folder / "alexnet.grp"],
        "a million actions": [*TUI, folder / "million.grp"],
    }
    times, peaks = {name: [] for name in commands}, {}
    for _ in range(31):
        for name, command in commands.items():
            with opened(command) as terminal:
                times[name].append(terminal.wait_for("Actions") - terminal.began)
                terminal.drain(0.3)
                peaks[name] = terminal.peak_memory
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    base = medians["empty Textual app"]
    rows = [
        (n, f"{t * 1e3:.0f}", f"{t / base:.2f}", format_size(peaks[n])) for n, t in medians.items()
    ]
    print_table("First frame", ("", "ms", "times the empty app", "peak memory"), rows)


def key_to_paint(folder):
    def toggling(terminal, *pairs):
        return [terminal.press(*pair) for _ in range(11) for pair in pairs][2:]

    results = {}
    with opened([*TUI, "digits"]) as terminal:
        terminal.wait_for("Actions")
        results["digits: step"] = [terminal.press("s", f"action {n}/") for n in range(1, 21)]
        results["digits: step back"] = [
            terminal.press("S", f"action {n}/") for n in range(19, 0, -1)
        ]
        results["digits: switch tabs"] = toggling(terminal, ("5", "job slot"), ("6", "No fault"))
    with opened([*TUI, folder / "million.grp"]) as terminal:
        terminal.wait_for("Actions")
        ends = (END, "copy"), (HOME, "SHADER_PRESENT")
        results["a million actions: Home and End"] = toggling(terminal, *ends)
        results["a million actions: step"] = [
            terminal.press("s", f"action {n}/") for n in range(1, 21)
        ]
        terminal.press("c", "RUNNING")
        results["the same, running: switch tabs"] = toggling(
            terminal, ("5", "job slot"), ("6", "No fault")
        )
    with opened([*TUI, folder / "alexnet.grp"], GPUREPLAY_EXECUTOR="interpreter") as terminal:
        terminal.wait_for("Actions")
        terminal.press("c", "RUNNING")
        results["alexnet, running: switch tabs"] = toggling(
            terminal, ("5", "job slot"), ("6", "No fault")
        )
    rows = [
        (n, f"{statistics.median(t) * 1e3:.0f}", f"{max(t) * 1e3:.0f}") for n, t in results.items()
    ]
    print_table("Key to paint", ("", "median, ms", "worst, ms"), rows)


def one_job_back():
    recording, weights, inputs = real_network("mobilenet")
    debugger = Debugger(recording, weights | inputs)
    debugger.run("finish")
    times = [seconds(lambda: debugger.run("back job")) for _ in recording.jobs]
    row = f"{len(times)} jobs", f"{statistics.median(times) * 1e3:.0f}", f"{max(times) * 1e3:.0f}"
    print_table("One job back on mobilenet, from its end", ("", "median, ms", "worst, ms"), [row])


def with_a_million_actions(recording):
    padding, at = (Check(*recording.chip.identity),) * 1_000_000, recording.jobs[-1].end
    return evolve(recording, actions=recording.actions[:at] + padding + recording.actions[at:])


def main():
    compile_sources()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        gpureplay.save(real_network("alexnet")[0], folder / "alexnet.grp")
        digits = gpureplay.load(samples()["digits"])
        gpureplay.save(with_a_million_actions(digits), folder / "million.grp")
        first_frames(folder)
        key_to_paint(folder)
    one_job_back()


if __name__ == "__main__":
    main()
