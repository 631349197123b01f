"""Runs ONNX models on the stack. Only `loading` and `analysis` import the onnx package."""
