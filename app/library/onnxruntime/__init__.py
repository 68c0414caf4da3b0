"""ONNX Runtime's Python interface, on top of the library."""
