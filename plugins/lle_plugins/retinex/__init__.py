"""Complete Retinex methods: `lle retinex METHOD`."""
