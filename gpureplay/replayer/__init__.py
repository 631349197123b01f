"""Verifies a recording, and plays it on a `Device`."""
