"""Compiles the IR to host code with LLVM: a thread at a time, with its vectors rebuilt."""
