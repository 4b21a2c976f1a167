"""The coding matrix, its designs and its decoders."""
