"""This package serves the HTTP API, the page and MCP. It parses and presents; the rules live in the layers below."""
