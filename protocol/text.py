"""Text that is safe to store, send and cut."""


def well_formed(text: str) -> str:
    """Join surrogate halves that belong together, and replace those that have no mate."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def headline(text: str, width: int = 80) -> str:
    """Return the start of a text as one line of at most `width` characters."""
    line = " ".join(text.lstrip()[: width * 4].split())
    return line if len(line) <= width else line[: width - 1] + "…"
