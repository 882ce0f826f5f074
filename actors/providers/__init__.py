"""Models: three wire protocols behind one request and one stream."""
