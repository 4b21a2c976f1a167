"""The method that searches a sparse code, under any limit on its size."""
