"""Models that are fitted without gradient descent: `lle train METHOD`."""
