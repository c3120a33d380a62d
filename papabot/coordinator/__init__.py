"""The loop that drives the merge trains and keeps every other task moving."""
