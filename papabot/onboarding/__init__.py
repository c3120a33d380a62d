"""This package implements a new user's first commands: init, doctor and demo."""
