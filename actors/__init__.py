"""Everything that owns a task."""
