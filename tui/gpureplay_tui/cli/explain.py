"""`gpureplay explain`."""

import json
import sys
from pathlib import Path

import click

from gpureplay import InputError
from gpureplay.files import decode_text, read_text
from gpureplay_tui.cli import common


@click.command()
@click.argument("log", metavar="[LOG]", default="-")
@common.json_option
def explain(log: str, as_json: bool) -> None:
    """Say what the kbase, panfrost and v3d fault messages in a kernel log mean.

    Without LOG it reads standard input, as in: dmesg | gpureplay explain
    """
    from gpureplay_tui.debugger import kernel_log

    if log == "-" and sys.stdin.isatty():
        raise InputError("name a log file, or pipe one in: dmesg | gpureplay explain")
    text = decode_text(sys.stdin.buffer.read()) if log == "-" else read_text(Path(log))
    findings = kernel_log.explain(text)
    if as_json:
        keys = ("line", "driver", "kind", "message", "follows")
        faults = [{key: getattr(f, key) for key in keys} | f.facts for f in findings]
        click.echo(json.dumps({"faults": faults}, indent=2))
        return
    for finding in findings:
        if finding.follows is None:
            common.say(f"line {finding.line}, {finding.driver}: {finding.message}")
        else:
            common.say(f"  as a result, line {finding.line}: {finding.message}")
    if not findings:
        common.say("No fault message of kbase, panfrost or v3d is in it.")
