"""The method that searches a code in which every column answers every row."""
