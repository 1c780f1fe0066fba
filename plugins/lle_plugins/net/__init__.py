"""Published networks: `lle net METHOD`."""
