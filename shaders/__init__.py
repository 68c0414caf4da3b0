"""WGSL sources, and the builders that turn them into plain kernel descriptions."""
