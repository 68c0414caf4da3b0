"""Requests to checked, typed graphs, and the formats that carry graphs and tensors."""
