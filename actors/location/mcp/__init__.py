"""MCP servers and their tools. Only `servers`, `supervision`, `names` and `secrets` are light."""
