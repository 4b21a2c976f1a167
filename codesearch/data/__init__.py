"""From files and tables to prepared rows, with their weights and folds."""
