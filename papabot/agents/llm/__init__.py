"""This package holds the `model` agent, and the adapter through which it calls LLM providers."""
