"""The way in: transports, and a handler for each operation."""
