"""Utilities that are independent of the model: arrays, files, limits, randomness and progress."""
