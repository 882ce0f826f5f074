"""Puts Chat's tool calls together, from fragments that may lack an id, an index or a name."""

from ...protocol.codec import JsonObject
from .decoder import as_object, as_text
from .encoder import to_json
from .reply import Part, Reply

KEY = "chat"
# Parsing after every closing brace would be quadratic, so all tries together may read only
# this many times the size of the arguments. The next call, or the finish, ends what they miss.
_PARSES_MAX = 32


class _Call:
    __slots__ = ("early", "id", "name", "parsed", "part", "size")

    def __init__(self, id: str) -> None:
        self.id, self.name = id, ""
        self.part: Part | None = None
        self.early: list[JsonObject] = []  # Fragments that came before the name.
        self.size = self.parsed = 0


class Calls:
    """Chat never says that one call is complete. It is, once its arguments are a whole object."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._all: list[_Call] = []
        self._by_index: dict[int, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    def take(self, fragment: JsonObject) -> None:
        function = as_object(fragment.get("function"))
        id, name = as_text(fragment.get("id")), as_text(function.get("name"))
        index = fragment.get("index")
        call = self._continued(index, id, name, bool(function.get("arguments")))
        if call is None:
            if self._all:
                self._end_if_whole(self._all[-1])
            call = self._by_id[id] = _Call(id)
            self._all.append(call)
        if isinstance(index, int):
            self._by_index[index] = call
        call.id = call.id or id
        call.early.append(fragment)
        if name or call.part:
            self._write(call, name)

    def end_all(self, *, cut: bool) -> None:
        for call in self._all:
            part = call.part or self._write(call, "")
            if self._is_open(call):
                self._reply.end(part, cut=cut)

    def _continued(self, index: object, id: str, name: str, has_arguments: bool) -> _Call | None:
        """Return the call that a fragment belongs to, or None if it opens a new one."""
        if isinstance(index, int):
            call = self._by_index.get(index)
            if call is None or not (name and call.name):
                return call
            if id:  # Some servers number every call 0, and others repeat the name each time.
                return call if id == call.id else None
            return (
                call if name == call.name and (self._is_open(call) or not has_arguments) else None
            )
        call = self._by_id.get(id) if id else self._all[-1] if self._all else None
        if call is None or not (name and call.name):
            return call
        self._end_if_whole(call)
        return call if id and name == call.name and self._is_open(call) else None

    def _write(self, call: _Call, name: str) -> Part:
        if call.part is None:
            call.part, call.name = self._reply.start_call(call.id, name), name
        fragments, call.early = call.early, []
        for fragment in fragments:
            if not self._is_open(call):
                break
            if extra := fragment.get("extra_content"):  # Gemini's thought signature.
                call.part.metadata = {KEY: {"extra_content": extra}}
            given = as_object(fragment.get("function")).get("arguments")
            text = to_json(given).decode() if as_object(given) else as_text(given)
            self._reply.add(call.part, text)
            call.size += len(text)
            # A bare {} may be only a placeholder, which the real arguments follow.
            affordable = len("{}") < call.size >= call.parsed / _PARSES_MAX
            if affordable and text.rstrip().endswith("}"):
                call.parsed += call.size
                self._end_if_whole(call)
        return call.part

    def _is_open(self, call: _Call) -> bool:
        return call.part is not None and call.part.id in self._reply.open

    def _end_if_whole(self, call: _Call) -> None:
        if call.part and self._is_open(call) and self._reply.is_whole(call.part):
            self._reply.end(call.part)
