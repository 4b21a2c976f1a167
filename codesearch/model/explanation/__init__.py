"""Why one row got its class."""
