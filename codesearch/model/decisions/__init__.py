"""What a model keeps of its training, and the decisions that follow from it."""
