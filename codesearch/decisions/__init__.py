"""What a model keeps of its training, so that it can say when to trust it."""
