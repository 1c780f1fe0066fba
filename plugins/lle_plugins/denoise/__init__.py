"""Denoisers: `lle denoise METHOD`."""
