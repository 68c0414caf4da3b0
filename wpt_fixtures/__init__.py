"""Our own test suites in WPT format, written by `python -m app.conformance.generator`."""
