"""Lands what passes the checks, and keeps every other task moving."""
