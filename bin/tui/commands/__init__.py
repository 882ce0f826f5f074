"""Slash commands. Each is an async function of the desk and the words after its name."""
