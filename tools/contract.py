"""What a tool is, and what it may ask of the session that calls it."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import attrs

from ..protocol import codec
from ..protocol.codec import JsonObject
from ..protocol.config import Config
from ..protocol.model import Image, ToolSpec
from ..protocol.schema import schema_of
from ..protocol.values import FileChange, Question, Todo
from .permissions.policy import Access, Policy
from .place import Place

if TYPE_CHECKING:
    from .files.tracker import SessionFiles
    from .output import OutputLimits
    from .shell.jobs import Jobs

Input = TypeVar("Input")


class ToolError(Exception):
    """A call failed. The message tells the model the cause, and what to try instead."""


@attrs.frozen
class Result:
    """`text` and `images` go to the model; `structured` is for clients, and should stay small.

    A tool that has bounded its own `text` names the file with all of it in `output_path`.
    """

    text: str
    structured: JsonObject = attrs.Factory(JsonObject)
    images: tuple[Image, ...] = ()
    output_path: Path | None = None


class Host(Protocol):
    """The session, as one call sees it."""

    async def authorise(self, *accesses: Access) -> None:
        """Return once the rules or the user have allowed all of these. Else raise ToolError."""
        ...

    def report_progress(self, text: str) -> None:
        """Replace what clients show for this call while it runs."""
        ...

    def visit(self, path: Path) -> None:
        """Note work on a real path, so that its folders' instructions reach the model."""
        ...

    async def record_changes(
        self, changes: Sequence[FileChange], contents: Mapping[str, bytes]
    ) -> None:
        """Commit changes, with each version's bytes by hash, before they are made."""
        ...

    def watching_files(self) -> AbstractAsyncContextManager[None]:
        """Record, on leaving, whatever changed in the project meanwhile."""
        ...

    async def ask(self, questions: Sequence[Question]) -> Sequence[Sequence[str]]: ...

    def set_todos(self, todos: Sequence[Todo]) -> None: ...

    async def delegate(self, agent: str, title: str, prompt: str, child_id: str | None) -> Result:
        """Have a subagent work on a prompt, in a new child session or an earlier one."""
        ...


@attrs.frozen
class Call:
    """The surroundings of one tool call. `env` is what commands get."""

    session_id: str
    id: str
    place: Place
    config: Config
    policy: Policy
    env: Mapping[str, str] = attrs.field(repr=False)
    output: "OutputLimits"
    files: "SessionFiles"
    jobs: "Jobs"
    host: Host
    search_key: str = attrs.field(default="", repr=False)


@attrs.frozen(eq=False)
class Tool:
    """`action` is what rules call the tool. An agent that is wholly denied it never sees it.

    A call is authorised as `action` on `*`, unless the tool `authorises_itself` for something
    narrower. It must then call `Host.authorise` before it has any effect.
    """

    spec: ToolSpec
    action: str
    run: Callable[[Any, Call], Awaitable[Result]]
    decode: Callable[[JsonObject], Any] = dict
    authorises_itself: bool = False

    @property
    def name(self) -> str:
        return self.spec.name


def tool(
    shape: type[Input], *, action: str | None = None, authorises_itself: bool = False
) -> Callable[[Callable[[Input, Call], Awaitable[Result]]], Tool]:
    """Make a tool of a function. The model gets its name, its docstring and its input's schema."""

    def declare(run: Callable[[Input, Call], Awaitable[Result]]) -> Tool:
        spec = ToolSpec(run.__name__, inspect.cleandoc(run.__doc__ or ""), schema_of(shape))
        return Tool(
            spec,
            action or spec.name,
            run,
            lambda arguments: codec.parse(arguments, shape),
            authorises_itself,
        )

    return declare


def described(description: str, default: Any = attrs.NOTHING) -> Any:
    """Declare an input field with a word of explanation for the model."""
    return attrs.field(default=default, metadata={"description": description})
