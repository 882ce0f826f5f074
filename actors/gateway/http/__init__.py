"""The table of operations over HTTP, with server-sent events for subscriptions."""
