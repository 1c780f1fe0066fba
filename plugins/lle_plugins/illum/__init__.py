"""Illumination estimators: `lle illum METHOD`."""
