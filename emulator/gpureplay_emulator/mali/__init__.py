"""An emulated Mali GPU: a class for each hardware block."""
