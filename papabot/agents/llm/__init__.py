"""The LLM adapter, and the `model` agent that is built on it."""
