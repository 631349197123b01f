"""Fetches or builds the models that people ship, records each, and compares it with its runtime.

It needs the `zoo` extra. Models are kept in the user's cache folder, and take 3 GB.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from fnmatch import fnmatch
from pathlib import Path

import click
from catalogue import MODELS

sys.path.append(str(Path(__file__).parents[1]))

from common import GPUREPLAY, run_process

from gpureplay.families import CHIPS, DEFAULT_CHIP
from gpureplay.text import format_size

ROW = "| {:<33} | {:>7} | {:>8} | {:>9} | {:>8} | {:>8} | {:>7} | {:>7} |"
HEADER = "Model", "Error", "File", "Recording", "Mapped", "Peak", "Record", "Replay"


def measure(model, gpu, file):
    with redirect_stdout(sys.stderr):
        path, options = model.path(), model.options.split()
    taken, peak = run_process([*GPUREPLAY, "record", path, "-o", file, "--gpu", gpu, *options])
    comparison = [sys.executable, Path(__file__).with_name("runtimes.py"), path, file, *options]
    report = json.loads(subprocess.check_output(comparison))
    size = sum(each.stat().st_size for each in path.parent.iterdir())
    sizes = map(format_size, (size, file.stat().st_size, report["mapped"], peak))
    times = (f"{seconds:.1f} s" for seconds in (taken, report["seconds"]))
    click.echo(ROW.format(model.name, f"{report['error']:.1e}", *sizes, *times))
    return report.get("tokens")


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
@click.option("--gpu", type=click.Choice(list(CHIPS)), default=DEFAULT_CHIP)
def main(patterns, gpu):
    chosen = [m for name, m in MODELS.items() if any(fnmatch(name, p) for p in patterns or "*")]
    click.echo(ROW.format(*HEADER))
    notes, failed = [], []
    with tempfile.TemporaryDirectory() as folder:
        for model in chosen:
            try:
                if tokens := measure(model, gpu, Path(folder, "model.grp")):
                    verdict = "the same as" if tokens[0] == tokens[1] else f"NOT {tokens[1]}, from"
                    notes.append(f"{model.name} writes {tokens[0]}: {verdict} its runtime")
            except subprocess.CalledProcessError:
                failed.append(model.name)
    networks = {model.name.partition("+")[0] for model in chosen}
    click.echo("\n".join([f"{len(chosen)} files of {len(networks)} networks", *notes]))
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
