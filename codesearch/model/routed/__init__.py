"""A code of many small blocks, of which a router asks only a few for each row."""
