"""The running process: the supervisor, Ray Serve, TLS and the log."""
