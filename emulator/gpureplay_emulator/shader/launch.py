"""A shader with all that it needs to run."""

import math

import numpy as np
from attrs import field, frozen
from numpy.typing import NDArray

from gpureplay_emulator.shader.arithmetic import Lanes
from gpureplay_emulator.shader.ir import MOST_SETTINGS, System
from gpureplay_emulator.shader.patches import Patches
from gpureplay_emulator.shader.source import Shader


@frozen
class Scratch:
    """Memory with a slice for each thread, or each workgroup, of a batch."""

    base: int = 0
    stride: int = 0


@frozen(eq=False)
class Launch:
    shader: Shader
    local_size: tuple[int, int, int]
    group_count: tuple[int, int, int]
    uniforms: NDArray[np.uint32] = field(repr=False)
    stack: Scratch
    shared: Scratch
    batch_groups: int
    """How many workgroups run side by side. The job fixes it, so results never depend on a host."""
    settings: NDArray[np.uint32] = field(factory=lambda: np.zeros(MOST_SETTINGS, np.uint32))
    """Words that the hardware supplies, such as the time."""
    patches: Patches = ()
    """Those that are built into the shader."""
    group_size: int = field(init=False)
    groups: int = field(init=False)

    @group_size.default
    def _pad_group(self) -> int:
        return self.shader.machine.padded(math.prod(self.local_size))

    @groups.default
    def _count_groups(self) -> int:
        return math.prod(self.group_count)

    def system_value(self, which: System, first_group: int, lanes: Lanes) -> Lanes:
        """A system value for some threads of the batch that begins at `first_group`."""
        if which is System.STACK_BASE:
            return lanes.astype(np.uint64) * self.stack.stride + self.stack.base
        group, local = np.divmod(lanes.astype(np.uint64), self.group_size)
        if which is System.SHARED_BASE:
            return np.asarray(group * self.shared.stride + self.shared.base)
        if which is System.LANE:
            return (local % self.shader.machine.warp).astype(np.uint32)
        if which is System.RUNNING:
            return (local < math.prod(self.local_size)).astype(np.uint32)
        axis = which % 3
        local = local // math.prod(self.local_size[:axis]) % self.local_size[axis]
        group = (group + first_group) // math.prod(self.group_count[:axis]) % self.group_count[axis]
        value: Lanes = (local, group, group * self.local_size[axis] + local)[which // 3]
        return value.astype(np.uint32)
