"""What the outside world saw during one simulation. The verdict holds the log against it."""

import re
from collections import defaultdict

import attrs

MARK = re.compile(r"#\d+")
"""Every prompt, reply, call and result carries a mark of its own, such as #17."""


class Mishap(Exception):
    """A bug that the simulation raises on purpose, in a tool or in a model's adapter."""


@attrs.define
class SentPrompt:
    """`places` holds, for each time that it was sent, the connection and its request's id."""

    params: dict
    sent_ms: int
    places: list = attrs.Factory(list)
    receipt: dict | None = None
    withdrawal: str | None = None  # "asked", then "acknowledged".


@attrs.define
class Activity:
    """A model's stream, or a tool's work."""

    session_id: str
    started_ms: int
    ended_ms: int | None = None


@attrs.frozen
class SeenRequest:
    """`marks` are those in the request, and `body` its system prompt, its tools and its turns."""

    marks: list
    body: list


@attrs.define
class History:
    prompts: dict = attrs.Factory(dict)
    streams: dict = attrs.Factory(dict)
    tool_runs: dict = attrs.Factory(dict)
    requests: dict = attrs.Factory(dict)
    heard: dict = attrs.Factory(dict)
    """The id of each durable event that any client got, by session and sequence number."""
    parents: dict = attrs.Factory(dict)
    approved: set = attrs.Factory(set)
    """The marks and resources that a client has allowed, or "*"."""
    stops_ms: dict = attrs.Factory(lambda: defaultdict(list))
    """When each request that can stop a session was last in flight."""
    woken_by_client: set = attrs.Factory(set)
    doomed: set = attrs.Factory(set)
    deleted: set = attrs.Factory(set)
    outages_ms: list = attrs.Factory(list)
    """When each daemon began to end."""

    def lineage(self, session_id):
        parent = self.parents.get(session_id)
        return [session_id, *(self.lineage(parent) if parent else ())]

    def is_doomed(self, session_id):
        return not self.doomed.isdisjoint(self.lineage(session_id))

    def activities(self):
        return [*self.streams.items(), *self.tool_runs.items()]
