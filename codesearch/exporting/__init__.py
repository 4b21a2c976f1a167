"""A model as a list of steps on constant tables, its size, and its forms in C and ONNX."""
