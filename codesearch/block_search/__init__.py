"""Designs a routed code: its views, its router, and the search for its blocks."""
