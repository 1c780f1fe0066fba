"""Parse a chain into steps, and run them on pictures."""
