"""Plans on the device. The only package that imports wgpu."""
