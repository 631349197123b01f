"""Faults that act on the emulated hardware, and show only as real ones would."""
