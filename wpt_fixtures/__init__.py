"""Our own test suites in WPT format, written by `webnn_server.app.conformance.generator`."""
