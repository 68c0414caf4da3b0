"""Compiles checked graphs into plans of kernels and buffers, without using a device."""
