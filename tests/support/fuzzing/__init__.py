"""What to fuzz: a target for each parser, which gives the forms that its input takes.

A case may end in a `GpuReplayError`. Any other exception, a hang or a leap in memory is a finding.
"""

import pkgutil

from support.fuzzing.containers import sealed, sections, with_checksum
from support.fuzzing.mutation import mutate

__all__ = ["TARGETS", "forms_of", "mutate", "sealed", "sections", "with_checksum"]

# By name, so that a run imports and instruments only what its target needs.
TARGETS = {
    "grp": "recordings:grp_forms",
    "checkpoint": "recordings:checkpoint_forms",
    "keys": "recordings:key_forms",
    "mali-trace": "traces:mali_forms",
    "v3d-trace": "traces:v3d_forms",
    "bifrost": "machine_code:bifrost_forms",
    "qpu": "machine_code:qpu_forms",
    "commands": "commands:forms",
    "kernel-log": "kernel_logs:forms",
    "inputs": "input_files:forms",
    "onnx": "models:forms",
    "litert": "litert:forms",
}


def forms_of(target, folder):
    """`folder` is empty, and takes the files that the cases write."""
    return pkgutil.resolve_name(f"{__name__}.{TARGETS[target]}")(folder)
