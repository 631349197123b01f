"""An emulated Broadcom V3D 4.2, with a class for each hardware block."""
