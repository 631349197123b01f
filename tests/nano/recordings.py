import functools
import tempfile
from pathlib import Path

from gpureplay_emulator.harness.record import record_model
from support.samples import FOLDER, save_digits_model

SAMPLES = sorted(path.stem for path in FOLDER.glob("*.grp"))


@functools.cache
def digits_on(chip):
    with tempfile.TemporaryDirectory() as folder:
        return record_model(save_digits_model(Path(folder)), gpu=chip)
