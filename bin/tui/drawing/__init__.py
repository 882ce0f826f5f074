"""From a session's view to blocks of styled text. Nothing here does I/O or knows a widget."""
