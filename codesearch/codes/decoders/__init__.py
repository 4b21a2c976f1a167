"""From the columns' margins to class losses and probabilities."""
