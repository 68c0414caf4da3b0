"""Checked graphs to plans: kernels and buffers, with no device in sight."""
