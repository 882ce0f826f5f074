"""Shell commands: what they would run, and running them."""
