"""The interface of Broadcom's V3D 4.2, the GPU of the Raspberry Pi 4."""
