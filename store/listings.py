"""Paging through sessions and messages, and searching them."""

import base64
import re
from typing import Any, Literal, TypeVar

import attrs

from ..protocol import codec, params
from ..protocol.codec import Encoded
from ..protocol.errors import InvalidCursorError
from ..protocol.events import PermissionAsked, QuestionAsked
from ..protocol.results import Cursor, Page, SearchHit, Snapshot
from ..protocol.state import SessionState
from ..protocol.values import SessionInfo
from . import queries
from .log import searchable_text
from .sqlite import Connection

T = TypeVar("T")
SNIPPET_BEFORE, SNIPPET_LENGTH = 40, 160
SEARCH_TERMS_MAX = 32


@attrs.frozen
class _SessionCursor:
    listing: params.ListSessions
    time: int
    id: str
    backwards: bool


@attrs.frozen
class _MessageCursor:
    session_id: str
    order: params.Order
    seq: int
    backwards: bool


def _seal(cursor: object) -> str:
    return base64.urlsafe_b64encode(codec.dumps(cursor)).decode().rstrip("=")


def _unseal(text: str, shape: type[T]) -> T:
    try:
        return codec.parse(codec.loads(base64.urlsafe_b64decode(text + "==")), shape)
    except ValueError:
        raise InvalidCursorError("That cursor is not from this listing. Start without.") from None


def _direction(order: params.Order, backwards: bool) -> tuple[Literal["ASC", "DESC"], str]:
    return ("ASC", ">") if (order == "asc") != backwards else ("DESC", "<")


def sessions(db: Connection, request: params.ListSessions) -> Page[SessionInfo]:
    cursor = _unseal(request.cursor, _SessionCursor) if request.cursor else None
    listing = cursor.listing if cursor else request
    backwards = bool(cursor and cursor.backwards)
    direction, beyond = _direction(listing.order, backwards)
    filters = {
        "archived = ?": listing.archived,
        "instr(folded_title, ?)": listing.search and listing.search.casefold(),
        "instr(id, ?) = 1": listing.prefix,
        "directory = ?": listing.directory,
        "project_id = ?": listing.project,
        "parent_id = ?": listing.parent_id,
        "(parent_id IS NULL) = ?": listing.roots or None,
    }
    where = [clause for clause, value in filters.items() if value is not None]
    bindings: list[Any] = [value for value in filters.values() if value is not None]
    if cursor:
        where.append(f"({listing.by}, id) {beyond} (?, ?)")
        bindings += cursor.time, cursor.id
    order = f"ORDER BY {listing.by} {direction}, id {direction}"
    rows = db.execute(  # Sorting is several times quicker without the JSON.
        f"""SELECT {listing.by}, id, json FROM session WHERE rowid IN
        (SELECT rowid FROM session WHERE {" AND ".join(where)} {order} LIMIT ?) {order}""",
        (*bindings, request.limit),
    ).fetchall()[:: -1 if backwards else 1]
    if not rows:
        return Page((), Cursor())
    return Page(
        tuple(queries.stored(json, SessionState).info for *_, json in rows),
        Cursor(
            _seal(_SessionCursor(listing, rows[0][0], rows[0][1], backwards=True)),
            _seal(_SessionCursor(listing, rows[-1][0], rows[-1][1], backwards=False)),
        ),
    )


def messages(db: Connection, request: params.ListMessages) -> Page[Encoded]:
    session_id = request.session_id
    queries.head(db, session_id)
    cursor = _unseal(request.cursor, _MessageCursor) if request.cursor else None
    if cursor and (request.order or cursor.session_id != session_id):
        raise InvalidCursorError("A cursor has its own session and order. Leave `order` out.")
    order = cursor.order if cursor else request.order or "desc"
    backwards = bool(cursor and cursor.backwards)
    direction, beyond = _direction(order, backwards)
    found = db.execute(
        f"""SELECT seq, json FROM session_message WHERE session_id = ?
        {f"AND seq {beyond} {cursor.seq}" if cursor else ""} ORDER BY seq {direction} LIMIT ?""",
        (session_id, request.limit),
    )
    whole = ((seq, queries.filled(db, session_id, seq, json)) for seq, json in found)
    rows = queries.within_a_page(whole)[:: -1 if backwards else 1]
    found.close()
    if not rows:
        return Page((), Cursor())
    return Page(
        tuple(Encoded(json) for _, json in rows),
        Cursor(
            _seal(_MessageCursor(session_id, order, rows[0][0], backwards=True)),
            _seal(_MessageCursor(session_id, order, rows[-1][0], backwards=False)),
        ),
    )


def snapshot(db: Connection, session_id: str) -> Snapshot:
    state = queries.state(db, session_id)
    latest: Page[Any] = messages(db, params.ListMessages(session_id))
    older = latest.cursor.next
    has_older = older and messages(db, params.ListMessages(session_id, 1, cursor=older)).data
    asks = [event.body for event in queries.family_ask_events(db, session_id)]
    return Snapshot(
        seq=queries.head(db, session_id),
        info=state.info,
        running=state.run is not None,
        messages=latest.data[::-1],
        inbox=queries.inbox(db, session_id),
        todos=state.todos,
        permissions=tuple(ask for ask in asks if isinstance(ask, PermissionAsked)),
        questions=tuple(ask for ask in asks if isinstance(ask, QuestionAsked)),
        older=older if has_older else None,
        rules=state.rules,
    )


def search(db: Connection, request: params.SearchSessions) -> tuple[SearchHit, ...]:
    """Find the latest matching message of each session. The last word may be unfinished."""
    terms = request.query.replace("\0", " ").split()[:SEARCH_TERMS_MAX]
    if not terms:
        return ()
    # Quoted, so that nothing in the query is taken for FTS5 syntax.
    match = " ".join('"' + term.replace('"', '""') + '"' for term in terms) + "*"
    found = db.execute(
        """SELECT session.id, m.id FROM message_search
        CROSS JOIN session_message AS m ON m.number = message_search.rowid
        CROSS JOIN session ON session.id = m.session_id
        WHERE message_search MATCH ?1 AND (?2 IS NULL OR directory = ?2)
        ORDER BY message_search.rowid DESC""",
        (match, request.directory),
    )
    latest: dict[str, str] = {}
    for session_id, message_id in found:
        latest.setdefault(session_id, message_id)
        if len(latest) == request.limit:
            break
    found.close()
    return tuple(_hit(db, *ids, terms) for ids in latest.items())


def _hit(db: Connection, session_id: str, message_id: str, terms: list[str]) -> SearchHit:
    text = searchable_text(queries.stored_message(queries.message(db, session_id, message_id)))
    first = re.search("|".join(map(re.escape, terms)), text, re.IGNORECASE)
    start = max(first.start() - SNIPPET_BEFORE, 0) if first else 0
    end = start + SNIPPET_LENGTH
    snippet = "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))
    return SearchHit(queries.state(db, session_id).info, message_id, snippet)
