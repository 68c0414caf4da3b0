"""Seeded calls of every operator, for `wpt_fixtures/` and for property tests.

`python -m webnn_server.app.conformance.generator` rewrites the fixtures.
"""
