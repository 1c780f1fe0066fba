"""Image I/O for files, directories and standard streams."""
