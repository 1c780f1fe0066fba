"""Torch code that several networks share. Only training, export and CUDA import it."""
