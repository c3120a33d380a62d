"""Claims tasks and does them. It knows the board only as a Desk."""
