"""Hand a graph of tasks to a team of coding agents and come back to a green branch."""

__version__ = "0.1.0"
