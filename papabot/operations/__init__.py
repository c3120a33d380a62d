"""Each thing that a person can do is one function here. The command line, HTTP, MCP and the page only call them."""
