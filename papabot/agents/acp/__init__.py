"""Drives any agent that speaks version 1 of the Agent Client Protocol."""
