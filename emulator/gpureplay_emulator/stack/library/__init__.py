"""The kernels that networks are made of, each behind a function on tensors."""
