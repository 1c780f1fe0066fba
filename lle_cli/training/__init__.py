"""The trainer that all networks use."""
