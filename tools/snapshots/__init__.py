"""What commands change on disk, and how to take it back."""
