"""Finds the quickest kernels for a device, for `webnn-server tune`."""
