"""Linear columns with sparse weights, trained together on the softmax loss."""
