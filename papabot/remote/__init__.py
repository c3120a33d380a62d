"""This package connects executors and agents on other machines. Redis only carries messages, and may lose them."""
