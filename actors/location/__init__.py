"""One actor for each directory: its config, agents, skills and MCP servers."""
