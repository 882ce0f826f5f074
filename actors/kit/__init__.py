"""Mailboxes and supervision. Nothing here knows about sessions."""
