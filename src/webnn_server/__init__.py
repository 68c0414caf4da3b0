"""webnn-server: WebNN graphs in over HTTP, computed as WGSL."""
