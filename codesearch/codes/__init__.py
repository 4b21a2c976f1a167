"""The coding matrix, its validity and distances, and the designs."""
