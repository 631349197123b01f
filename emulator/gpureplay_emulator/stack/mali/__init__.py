"""The Mali driver, and the jobs that it submits."""
