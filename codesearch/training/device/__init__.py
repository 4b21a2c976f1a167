"""The method that finds a model in integers for a device."""
