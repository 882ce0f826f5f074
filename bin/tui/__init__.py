"""The terminal UI: a Textual app that is an ordinary client of the daemon."""
