"""Reading what a session has done. None of this needs its actor, or its folder."""

import base64
from typing import cast

from ....protocol import operations as ops
from ....protocol import params as p
from ....protocol.codec import Encoded
from ....protocol.errors import NotFoundError
from ....protocol.events import Event
from ....protocol.messages import Message
from ....protocol.results import Data, FileBytes, HistoryPage, Page, Snapshot
from ....store import listings, queries
from ....store.sqlite import Connection
from .caller import Caller, handles

# The casts let stored JSON stand for what it encodes, so that it goes out without being decoded.


@handles(ops.MESSAGES)
async def messages(caller: Caller, request: p.ListMessages) -> Page[Message]:
    page = await caller.kernel.store.read(lambda db: listings.messages(db, request))
    return cast(Page[Message], page)


@handles(ops.MESSAGE)
async def message(caller: Caller, request: p.OneMessage) -> Data[Message]:
    ids = request.session_id, request.message_id
    stored = await caller.kernel.store.read(lambda db: queries.message(db, *ids))
    return Data(cast(Message, Encoded(stored)))


@handles(ops.HISTORY)
async def history(caller: Caller, request: p.History) -> HistoryPage:
    def read(db: Connection) -> HistoryPage:
        head = queries.head(db, request.session_id)
        after = min(max(request.after, -1), head)
        page = queries.events(db, request.session_id, after, after + request.limit)
        events = cast(tuple[Event, ...], tuple(map(Encoded, page)))
        return HistoryPage(events, has_more=after + len(page) < head)

    return await caller.kernel.store.read(read)


@handles(ops.CONTEXT)
async def context(caller: Caller, request: p.InSession) -> Data[tuple[Message, ...]]:
    caller.state(request.session_id)
    window = await caller.kernel.store.read(lambda db: queries.window_json(db, request.session_id))
    return Data(cast(tuple[Message, ...], tuple(map(Encoded, window))))


@handles(ops.SNAPSHOT)
async def snapshot(caller: Caller, request: p.InSession) -> Data[Snapshot]:
    return await caller.read(lambda db: Data(listings.snapshot(db, request.session_id)))


@handles(ops.BLOB)
async def blob(caller: Caller, request: p.OneBlob) -> FileBytes:
    def read(db: Connection) -> FileBytes:
        queries.head(db, request.session_id)
        if (content := queries.blob(db, request.session_id, request.hash)) is None:
            raise NotFoundError(f"The session has no blob {request.hash!r}.")
        return FileBytes("application/octet-stream", base64.b64encode(content).decode())

    return await caller.kernel.store.read(read)
