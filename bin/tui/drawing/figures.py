"""Numbers and paths in few characters."""

from pathlib import Path


def count(number: int) -> str:
    for size, suffix in ((1_000_000, "M"), (1000, "k")):
        if number >= size:
            return f"{number / size:.1f}".removesuffix(".0") + suffix
    return str(number)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(cost: float) -> str:
    return f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:.2f}"


def duration(ms: int) -> str:
    minutes, seconds = divmod(max(ms, 0) // 1000, 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours // 24}d" if hours >= 48 else f"{hours}h {minutes}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def age(ms: int) -> str:
    return "just now" if ms < 60_000 else f"{duration(ms).split()[0]} ago"


def short_path(path: str, home: Path) -> str:
    return str("~" / Path(path).relative_to(home)) if Path(path).is_relative_to(home) else path
