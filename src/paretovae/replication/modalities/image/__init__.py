"""Denoising images."""
