"""Readers and writers for users' files: tables, edge lists, text and images."""
