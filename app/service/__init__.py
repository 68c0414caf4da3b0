"""Serving many callers from one device: turns, quotas, stored graphs and supervision."""
