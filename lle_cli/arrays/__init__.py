"""Sample depths, frames, renderings, resampling and transparency."""
