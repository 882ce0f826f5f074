"""The real kernel on a mock clock and a faulty disk. docs/guarantees.md describes it."""
