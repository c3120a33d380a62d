"""Claims tasks and makes attempts at them. It knows the board only as a Desk."""
