"""The data that greenroom speaks: no I/O, no tasks, and no imports from its other packages."""
