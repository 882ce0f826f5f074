"""What is kept beside the log: saved rules, trust, and the process groups that are alive."""

from collections.abc import Iterable

import attrs

from ..protocol.values import SavedRule
from .sqlite import Connection


def saved_rules(db: Connection, project_id: str) -> tuple[SavedRule, ...]:
    rows = db.execute("SELECT * FROM saved_rule WHERE project_id = ?", (project_id,))
    return tuple(SavedRule(*row) for row in rows)


def saved_patterns(db: Connection, project_id: str) -> list[tuple[str, str]]:
    """Return the action and resource of each saved rule. Every step and every call reads these."""
    select = "SELECT action, resource FROM saved_rule WHERE project_id = ?"
    return db.execute(select, (project_id,)).fetchall()


def save_rules(db: Connection, rules: Iterable[SavedRule]) -> None:
    db.executemany("INSERT OR IGNORE INTO saved_rule VALUES (?,?,?,?)", map(attrs.astuple, rules))


def remove_rule(db: Connection, rule_id: str) -> None:
    db.execute("DELETE FROM saved_rule WHERE id = ?", (rule_id,))


def trusted_digests(db: Connection, project_id: str) -> set[str]:
    rows = db.execute("SELECT digest FROM trust WHERE project_id = ?", (project_id,))
    return {digest for (digest,) in rows}


def set_trust(db: Connection, project_id: str, digest: str | None) -> None:
    """Trust one more config in a project or, with None, none at all."""
    if digest is None:
        db.execute("DELETE FROM trust WHERE project_id = ?", (project_id,))
    else:
        db.execute("INSERT OR IGNORE INTO trust VALUES (?, ?)", (project_id, digest))


def process_groups(db: Connection) -> list[tuple[int, float]]:
    rows = db.execute("SELECT pgid, started FROM process_group")
    return rows.fetchall()


def remember_group(db: Connection, pgid: int, started: float) -> None:
    db.execute("INSERT OR REPLACE INTO process_group VALUES (?, ?)", (pgid, started))


def forget_groups(db: Connection, pgids: Iterable[int]) -> None:
    db.executemany("DELETE FROM process_group WHERE pgid = ?", [(pgid,) for pgid in pgids])
