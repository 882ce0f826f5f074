"""One actor for each session, and the run, steps and tool calls beneath it."""
