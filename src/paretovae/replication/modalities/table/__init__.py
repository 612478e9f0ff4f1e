"""Reconstructing numeric rows: a table, or the in- and out-degrees of a graph."""
