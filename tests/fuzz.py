"""Fuzzes one parser for a while: python tests/fuzz.py TARGET [--seconds 600] [--first CASE]

A case's number is its seed, so `--first N --seconds 0` runs case N alone.
"""

import argparse
import itertools
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path
from random import Random

from gpureplay import GpuReplayError
from support.fuzzing import TARGETS

HANG_SECONDS = 10
LEAP_KB = 256 << 10


def give_up(*_):
    raise RuntimeError(f"the case took more than {HANG_SECONDS} s of CPU")


def peak_kb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def run_case(target, case, folder):
    before = peak_kb()
    signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
    try:
        TARGETS[target](Random(case), folder)
        outcome = "accepted"
    except GpuReplayError:
        outcome = "refused"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    if peak_kb() - before > LEAP_KB:
        raise MemoryError(f"the case took {(peak_kb() - before) >> 10} MB more")
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time")
    parser.add_argument("--first", type=int, default=0, metavar="CASE")
    options = parser.parse_args()
    signal.signal(signal.SIGPROF, give_up)
    outcomes, places = Counter(accepted=0, refused=0, findings=0), set()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GPUREPLAY_CACHE"] = str(Path(folder, "cache"))
        for case in itertools.count(options.first):
            try:
                outcomes[run_case(options.target, case, Path(folder))] += 1
            except Exception as error:
                outcomes["findings"] += 1
                if (place := str(traceback.extract_tb(error.__traceback__)[-1])) not in places:
                    places.add(place)
                    print(f"case {case}:\n{traceback.format_exc(limit=-5)}", flush=True)
            if time.process_time() >= options.seconds:
                break
    counts = ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.items())
    print(f"{options.target}: {counts}; {time.process_time():.0f} s, peak {peak_kb() >> 10} MB")
    sys.exit(outcomes["findings"] > 0)


if __name__ == "__main__":
    main()
