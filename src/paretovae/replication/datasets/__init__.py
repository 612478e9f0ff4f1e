"""Downloading, generating and reading the data sets of the experiments."""
