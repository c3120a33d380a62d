"""Read-only reports about the board."""
