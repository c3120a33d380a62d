"""The first steps of a new user: init, doctor and demo."""
