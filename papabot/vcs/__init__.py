"""This layer holds the only code that runs git."""
