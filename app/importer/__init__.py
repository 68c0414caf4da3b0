"""ONNX models to WebNN graphs. It needs the extra `onnx`, and the server never loads it."""
