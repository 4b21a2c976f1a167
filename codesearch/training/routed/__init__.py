"""The method that searches a code of blocks behind a router."""
