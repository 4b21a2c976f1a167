"""From the columns' margins to classes and probabilities."""
