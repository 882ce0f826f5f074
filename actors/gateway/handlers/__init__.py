"""What each operation does. A handler reads from the store, or posts to an actor."""
