"""Compiles kernel programs to Bifrost machine code."""
