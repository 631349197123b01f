"""A small IR for shader code of any GPU, and the executors that run it."""
