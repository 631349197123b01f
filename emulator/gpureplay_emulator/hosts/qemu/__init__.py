"""An arm64 Linux guest in QEMU, whose GPU is the emulated one."""
