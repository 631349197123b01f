"""What tells one Mali chip from another."""

from collections.abc import Mapping

from attrs import frozen


@frozen
class Model:
    identity: Mapping[str, int]
    """The read-only registers that never change, by name. The rest of them read as zero."""
    lanes_per_core: int
    """How many threads a core issues a tuple for in one cycle."""

    @property
    def cores(self) -> int:
        return self.identity["SHADER_PRESENT_LO"].bit_count()

    @property
    def threads_per_core(self) -> int:
        return self.identity["THREAD_MAX_THREADS"]


MODELS = {
    # As read from a HiKey 960.
    "mali-g71-mp8": Model(
        identity={
            "GPU_ID": 0x60A0_0002,
            "L2_FEATURES": 0x0713_0206,
            "TILER_FEATURES": 0x809,
            "MEM_FEATURES": 0x101,
            "MMU_FEATURES": 0x2830,
            "AS_PRESENT": 0xFF,
            "JS_PRESENT": 0x7,
            "JS0_FEATURES": 0x20E,
            "JS1_FEATURES": 0x4FE,
            "JS2_FEATURES": 0x7E,
            "TEXTURE_FEATURES_0": 0xFFFF_FFFF,
            "TEXTURE_FEATURES_1": 0x00FF_0FFF,
            "TEXTURE_FEATURES_2": 0xFE3F_FFFF,
            "THREAD_MAX_THREADS": 384,
            "THREAD_MAX_WORKGROUP_SIZE": 384,
            "THREAD_MAX_BARRIER_SIZE": 384,
            "THREAD_FEATURES": 0x0A04_6000,
            "SHADER_PRESENT_LO": 0xFF,
            "TILER_PRESENT_LO": 0x1,
            "L2_PRESENT_LO": 0x1,
        },
        lanes_per_core=12,
    ),
}
