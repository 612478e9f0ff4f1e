"""Reconstructing the word counts of a corpus."""
