"""The file formats, down to their cells and arrays."""
