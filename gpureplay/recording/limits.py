"""How large a recording may be. All are above alexnet and VGG-16; docs/security.md lists them."""

MAX_FILE_SIZE = 2200 << 20
MAX_MANIFEST_SIZE = 32 << 20
MAX_DUMPS_SIZE = 2 << 30
MAX_ACTIONS = 4_000_000
MAX_MAPPINGS = 16_384
"""In all, since page tables outlast the mappings that they served."""
MAX_MEMORY = 2 << 30
"""Mapped at once, unless the caller says otherwise."""
MAX_TRAFFIC = 16 << 30
"""The bytes that one pass maps, uploads and copies."""
MAX_WAIT_NS = 60 * 10**9
"""All the recorded waits together, which bounds the cycles that a replay may take."""
MAX_DIMENSIONS = 32
DTYPES = ("float16", "float32", "bool", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))
