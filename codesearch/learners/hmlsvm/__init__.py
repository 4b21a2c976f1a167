"""Trees of linear SVMs: a kernel machine's accuracy at the cost of a few dot products."""
