"""Creating, finding, changing and deleting sessions."""

import contextlib
import os

import attrs

from ....protocol import events as e
from ....protocol import operations as ops
from ....protocol import params as p
from ....protocol.errors import ConflictError, InvalidRequestError, SessionNotFoundError
from ....protocol.results import Data, Page, Running, SearchHit
from ....protocol.values import LocationRef, SessionInfo
from ....store import listings, queries
from ....store.log import OutOfSequence
from ...session import mail
from ...session.creation import create_session, fork_session, new_info
from .caller import Caller, handles


@handles(ops.CREATE)
async def create(caller: Caller, request: p.CreateSession) -> Data[SessionInfo]:
    kernel = caller.kernel
    if request.id:
        with contextlib.suppress(SessionNotFoundError):
            return Data(caller.state(request.id).info)
    if request.location is None and os.getcwd() == "/":
        # A daemon that a client started runs there, and the whole disk would be the project.
        raise InvalidRequestError(
            'location: is required, as in {"directory": "/path/to/project"}', field="location"
        )
    info = attrs.evolve(
        new_info(kernel.runtime, caller.place(request.location), request.id),
        agent=request.agent,
        model=request.model,
        title=request.title or "",
    )
    try:
        await create_session(kernel.store, kernel.runtime, info)
    except OutOfSequence:  # Another connection has just taken the id.
        info = caller.state(info.id).info
    return Data(info)


@handles(ops.FORK)
async def fork(caller: Caller, request: p.Fork) -> Data[SessionInfo]:
    kernel = caller.kernel
    _refuse_subagent(caller, request.session_id, "Fork")
    return Data(
        await fork_session(kernel.store, kernel.runtime, request.session_id, request.message_id)
    )


@handles(ops.GET)
async def get(caller: Caller, request: p.InSession) -> Data[SessionInfo]:
    return Data(caller.state(request.session_id).info)


@handles(ops.LIST)
async def list_sessions(caller: Caller, request: p.ListSessions) -> Page[SessionInfo]:
    request = attrs.evolve(request, directory=_as_stored(request.directory))
    return await caller.read(lambda db: listings.sessions(db, request))


@handles(ops.SEARCH)
async def search(caller: Caller, request: p.SearchSessions) -> Data[tuple[SearchHit, ...]]:
    request = attrs.evolve(request, directory=_as_stored(request.directory))
    return Data(await caller.kernel.store.read(lambda db: listings.search(db, request)))


def _as_stored(directory: str | None) -> str | None:
    return os.path.realpath(directory) if directory and "\0" not in directory else directory


@handles(ops.ACTIVE)
async def active(caller: Caller, _: p.Nothing) -> Data[dict[str, Running]]:
    store = caller.kernel.store
    waiting = store.peek(queries.waiting)
    return Data({id: Running(id in waiting) for id in store.peek(queries.running)})


@handles(ops.RENAME)
async def rename(caller: Caller, request: p.Rename) -> None:
    await caller.kernel.ask(request.session_id, mail.Amend(e.Renamed(request.title)))


@handles(ops.ARCHIVE)
async def archive(caller: Caller, request: p.Archive) -> None:
    await caller.kernel.ask(request.session_id, mail.Amend(e.Archived(request.archived)))


@handles(ops.SWITCH_AGENT)
async def switch_agent(caller: Caller, request: p.SwitchAgent) -> None:
    switch = e.AgentSwitched(caller.kernel.runtime.ids.new("msg"), request.agent)
    await caller.kernel.ask(request.session_id, mail.Amend(switch))


@handles(ops.SWITCH_MODEL)
async def switch_model(caller: Caller, request: p.SwitchModel) -> None:
    switch = e.ModelSwitched(caller.kernel.runtime.ids.new("msg"), request.model)
    await caller.kernel.ask(request.session_id, mail.Amend(switch))


@handles(ops.MOVE)
async def move(caller: Caller, request: p.Move) -> None:
    _refuse_subagent(caller, request.session_id, "Move")
    place = caller.place(request.location)
    moved = e.Moved(LocationRef(str(place.directory)), place.project_id, place.subpath)
    await caller.kernel.ask(request.session_id, mail.Amend(moved))


@handles(ops.DELETE)
async def delete(caller: Caller, request: p.InSession) -> None:
    """Subagents go first, so that a crash halfway leaves none without its parent."""
    kernel, session_id = caller.kernel, request.session_id
    _refuse_subagent(caller, session_id, "Delete")
    await kernel.ask(session_id, mail.Interrupt())
    await _delete_subagents(caller, session_id)
    await kernel.ask(session_id, mail.Delete())
    await _delete_subagents(caller, session_id)  # Another client's prompt may have started one.


async def _delete_subagents(caller: Caller, session_id: str) -> None:
    kernel = caller.kernel
    while subagents := kernel.store.peek(lambda db: queries.family(db, session_id))[1:]:
        for subagent_id in reversed(subagents):
            with contextlib.suppress(SessionNotFoundError):
                await kernel.ask(subagent_id, mail.Delete())


def _refuse_subagent(caller: Caller, session_id: str, verb: str) -> None:
    """Apart from its parent, a subagent would shed its limits, and its changes escape revert."""
    parent_id = caller.state(session_id).info.parent_id
    with contextlib.suppress(SessionNotFoundError):
        if parent_id and caller.state(parent_id):
            raise ConflictError(f"That is a subagent. {verb} its parent, {parent_id}, instead.")
