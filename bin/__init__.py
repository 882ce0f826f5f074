"""The command line, the terminal UI and the editor bridge: ordinary clients of the daemon."""
