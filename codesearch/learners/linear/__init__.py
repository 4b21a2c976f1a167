"""Linear SVM columns."""
