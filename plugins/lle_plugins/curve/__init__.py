"""Tone curves: `lle curve METHOD`."""
