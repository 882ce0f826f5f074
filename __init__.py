"""A local daemon that runs coding-agent sessions and never loses a prompt."""
