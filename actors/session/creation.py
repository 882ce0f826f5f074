"""Making a session. It gets an actor only when it first gets mail."""

import itertools
from collections.abc import Iterator, Sequence

import attrs

from ...protocol import events as e
from ...protocol import messages as m
from ...protocol.ids import Ids
from ...protocol.state import SessionState, SessionView
from ...protocol.values import LocationRef, SessionInfo, SessionTime
from ...store import queries
from ...store.sqlite import Connection
from ...tools.place import Place
from ..runtime import Runtime
from ..store import Store
from .journal import Journal


def new_info(runtime: Runtime, place: Place, session_id: str | None = None) -> SessionInfo:
    now_ms = runtime.now_ms()
    return SessionInfo(
        session_id or runtime.ids.new("ses"),
        place.project_id,
        LocationRef(str(place.directory)),
        SessionTime(now_ms, now_ms),
        subpath=place.subpath,
    )


async def create_session(store: Store, runtime: Runtime, info: SessionInfo) -> None:
    """Raises OutOfSequence if the id is taken."""
    journal = Journal(store, runtime.ids, SessionView.before_creation(info))
    await journal.begin_with([e.SessionCreated(info)])


async def fork_session(
    store: Store, runtime: Runtime, source_id: str, last_message_id: str | None
) -> SessionInfo:
    """Create a session that starts with copies of another's messages, all in one transaction."""
    state, messages = await store.read(lambda db: _history(db, source_id, last_message_id))
    source = state.info
    now_ms = runtime.now_ms()
    info = SessionInfo(
        runtime.ids.new("ses"),
        source.project_id,
        source.location,
        SessionTime(now_ms, now_ms),
        source.title,
        agent=source.agent,
        model=source.model,
        subpath=source.subpath,
    )
    journal = Journal(store, runtime.ids, SessionView.before_creation(info))
    copies = map(e.MessageCopied, _copies(messages, info.id, runtime.ids))
    opening: list[e.Body] = [e.SessionCreated(info)]
    # What the user allowed was for the source alone. What they forbade still holds.
    if limits := tuple(rule for rule in state.rules if rule.effect != "allow"):
        opening.append(e.RulesSet(limits))
    await journal.begin_with(itertools.chain(opening, copies), source.id)
    return info


def _history(
    db: Connection, session_id: str, last_id: str | None
) -> tuple[SessionState, list[m.Message]]:
    state, messages = queries.state(db, session_id), queries.messages(db, session_id)
    ids = [message.id for message in messages]
    if last_id is not None and last_id not in ids:
        raise queries.message_not_found(session_id, last_id)
    if last_id is None:
        return state, m.left_standing(messages, state.info.revert)
    return state, messages[: ids.index(last_id) + 1]


def _copies(messages: Sequence[m.Message], session_id: str, ids: Ids) -> Iterator[m.Message]:
    new_ids: dict[str, str] = {}
    for message in messages:
        new_ids[message.id] = ids.new("msg")
        copy = attrs.evolve(message, id=new_ids[message.id])
        match copy:
            case m.AssistantMessage(finish=None) | m.ShellMessage(time=m.Time(completed=None)):
                continue  # It is still under way, and nothing in the fork would ever finish it.
            case m.CompactionMessage(kept=kept):
                yield attrs.evolve(copy, kept=tuple(new_ids[id] for id in kept))
            case m.SyntheticMessage():
                yield attrs.evolve(copy, session_id=session_id)
            case _:
                yield copy
