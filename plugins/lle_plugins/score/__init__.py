"""Image quality metrics: `lle score METRIC`."""
