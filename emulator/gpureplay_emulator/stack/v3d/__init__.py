"""The V3D driver, and the jobs that it submits."""
