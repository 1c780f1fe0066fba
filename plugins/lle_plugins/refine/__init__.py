"""Illumination map smoothers: `lle refine METHOD`."""
