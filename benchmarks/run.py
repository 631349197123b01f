"""Runs every benchmark, or those named, each in a process of its own."""

import subprocess
import sys
from pathlib import Path


def main():
    scripts = sorted(Path(__file__).parent.glob("*.py"))
    runnable = {
        script.stem: script
        for script in scripts
        if "\ndef main(" in script.read_text() and script.stem != "run"
    }
    if unknown := set(sys.argv[1:]) - set(runnable):
        sys.exit(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(runnable)}")
    names = sys.argv[1:] or runnable
    if failed := [n for n in names if subprocess.run([sys.executable, runnable[n]]).returncode]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
