"""The cycles of `digits`' run phase: on each two-core chip, and ported from there to the G71."""

import tempfile
from pathlib import Path

from common import print_table

from gpureplay.porting import port
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.record import record_model
from support.samples import IMAGE, save_digits_model

G71 = "mali-g71-mp8"


def run_phase(recording):
    replayer = EmulatedReplayer(recording)
    replayer.run(IMAGE)
    before = replayer.cycles
    output = replayer.run(IMAGE)["probabilities"].tobytes()
    return replayer.cycles - before, output


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        model = save_digits_model(Path(folder))
        for chip in ("mali-g31-mp2", "mali-g52-mp2"):
            recording = record_model(model, gpu=chip)
            ported = [port(recording, G71, affinity=affinity)[0] for affinity in (False, True)]
            cycles, outputs = zip(*map(run_phase, [recording, *ported]), strict=True)
            rows.append([chip, *(f"{n:,}" for n in cycles), len(set(outputs)) == 1])
    header = ["recorded on", "there", "G71, --no-affinity", "G71", "same output"]
    print_table("Cycles of one run of digits", header, rows)


if __name__ == "__main__":
    main()
