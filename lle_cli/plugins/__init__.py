"""Find plugins, read their declarations, build commands from them, and call them safely."""
