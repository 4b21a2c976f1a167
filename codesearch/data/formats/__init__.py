"""Open files of each format as cells or arrays, knowing nothing of what they are for."""
