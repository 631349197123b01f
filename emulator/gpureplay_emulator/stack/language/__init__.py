"""The kernel language: Python functions, traced into a program that any GPU can compile."""
