"""Reads the whole board, parsing only the files that have changed."""
