"""The read-only registers that tell one Mali chip from another. The rest of them read as zero.

docs/chips.md says where each value comes from, and which are assumed.
"""

from collections.abc import Mapping
from typing import TypeAlias

Identity: TypeAlias = Mapping[str, int]

G71_MP8: Identity = {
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
}
G52_MP2: Identity = {
    **G71_MP8,
    "GPU_ID": 0x7212_0000,
    "L2_FEATURES": 0x0711_0206,
    "MEM_FEATURES": 0x1,
    "THREAD_MAX_THREADS": 768,
    "SHADER_PRESENT_LO": 0x3,
}
G31_MP2: Identity = {
    **G52_MP2,
    "GPU_ID": 0x7093_0000,
    "L2_FEATURES": 0x0710_0206,
    "TILER_FEATURES": 0x209,
    "MMU_FEATURES": 0x2821,
    "THREAD_MAX_THREADS": 512,
}
