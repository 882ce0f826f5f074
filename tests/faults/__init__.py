"""The same promises on real processes. docs/guarantees.md describes the commands."""
