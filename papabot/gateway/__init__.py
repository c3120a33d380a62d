"""HTTP, the page and MCP. They parse and present; no rule lives here."""
