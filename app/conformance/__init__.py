"""Test suites in the formats of web-platform-tests: reading, running and judging them."""
