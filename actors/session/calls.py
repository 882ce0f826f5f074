"""The tool calls of one step. Each is a child task, and its failure is news for the model."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import attrs
import trio

from ...protocol import events as e
from ...protocol.errors import StorageError
from ...protocol.ids import content_hash
from ...protocol.model import ToolCall
from ...protocol.text import well_formed
from ...protocol.values import (
    Content,
    ErrorInfo,
    FileChange,
    FileContent,
    Question,
    TextContent,
    Todo,
)
from ...tools import registry
from ...tools.contract import Call, Result, ToolError
from ...tools.output import shorten
from ...tools.permissions.policy import Access, Policy
from ..kit.supervisor import first_leaf
from . import subagents
from .footing import Footing, current_policy
from .session import Session
from .workbench import command_env, output_limits, record_changes, search_key, watching_files

log = logging.getLogger(__name__)


class Denied(ToolError):
    """A rule or the user said no."""


class Calls:
    def __init__(self, session: Session, footing: Footing, message_id: str, allowed: bool) -> None:
        self.session, self.footing, self.message_id = session, footing, message_id
        self.any_started = False
        self.changed: dict[str, None] = {}
        self.progress: dict[str, str] = {}
        self.continued: set[str | None] = set()
        self.subagent_slots = trio.CapacityLimiter(session.kernel.limits.running_subagents)
        self._slots = trio.CapacityLimiter(session.kernel.limits.running_tools)
        self._allowed = allowed

    @property
    def changed_files(self) -> tuple[str, ...] | None:
        project = f"{self.footing.setup.place.project}{os.sep}"
        return tuple(path.removeprefix(project) for path in self.changed) or None

    def start(self, request: ToolCall, nursery: trio.Nursery) -> None:
        self.any_started = True
        nursery.start_soon(self._run, request, name=f"tool {request.name} {request.id}")

    async def _run(self, request: ToolCall) -> None:
        """Record how the call ends. If it is cancelled, the step does that instead."""
        journal = self.session.journal
        await journal.flush()  # Whatever happens from here, the log knows that it may have run.
        async with self._slots:
            try:
                journal.record(self._success(request, await self._execute(request)))
            # A tool may raise anything, in a group too. The star lets a cancellation travel on.
            except* Exception as errors:
                error = self._explain(request, first_leaf(errors))
                journal.record(e.ToolFailed(self.message_id, request.id, error))

    async def _execute(self, request: ToolCall) -> Result:
        session, setup, tools = self.session, self.footing.setup, self.footing.tools
        if not self._allowed:
            raise ToolError("Not run: there are no steps left for tools.")
        if request.name not in tools:
            raise ToolError(f"There is no tool {request.name!r}. Use one of: {', '.join(tools)}.")
        call = Call(
            session.id,
            request.id,
            setup.place,
            setup.config,
            self.footing.policy,
            command_env(session, setup.config),
            output_limits(session, setup.config, self.footing.budget.results_bytes),
            session.files,
            session.jobs,
            _Host(self, session, request.id),
            search_key(session, setup.config),
        )
        return await registry.execute(tools[request.name], request.input, call)

    def _success(self, request: ToolCall, result: Result) -> e.ToolSuccess:
        content: list[Content] = [TextContent(result.text)]
        for image in result.images:
            hash = content_hash(image.data)
            self.session.journal.keep({hash: image.data})
            content.append(FileContent(f"blob:{hash}", image.mime))
        paths = (str(result.output_path),) if result.output_path else ()
        return e.ToolSuccess(self.message_id, request.id, result.structured, tuple(content), paths)

    def _explain(self, request: ToolCall, error: Exception) -> ErrorInfo:
        message = str(error)
        if not isinstance(error, ToolError | StorageError):
            log.error("tool %s raised", request.name, exc_info=error)
            message = f"{request.name} failed with {type(error).__name__}: {error}"
        bounded = shorten(well_formed(message), self.footing.setup.config.tool_output.max_bytes)
        return ErrorInfo("denied" if isinstance(error, Denied) else "tool", bounded)


@attrs.frozen
class _Host:
    """The session as one call sees it: an implementation of `contract.Host`."""

    calls: Calls
    session: Session
    call_id: str

    @property
    def _source(self) -> e.CallRef:
        return e.CallRef(self.calls.message_id, self.call_id)

    async def authorise(self, *accesses: Access) -> None:
        """The rules are read again after each answer, since they may have changed meanwhile."""
        granted: list[Access] = []
        while True:
            policy = self._policy()
            verdicts = [(access, policy.judge(access)) for access in accesses]
            if denied := next((access for access, effect in verdicts if effect == "deny"), None):
                raise Denied(
                    f"A permission rule denies {denied.action} for {', '.join(denied.resources)}. "
                    "Do not work around it. Tell the user if you need it."
                )
            to_ask = [a for a, effect in verdicts if effect == "ask" and a not in granted]
            if not to_ask:
                return
            await self._ask_permission(to_ask[0])
            granted.append(to_ask[0])

    def _policy(self) -> Policy:
        return current_policy(self.session, self.calls.footing.setup, self.calls.footing.agent)

    async def _ask_permission(self, access: Access) -> None:
        ask = e.PermissionAsked(
            self.session.kernel.runtime.ids.new("per"),
            self.session.id,
            access.action,
            tuple(map(well_formed, access.resources)),
            tuple(map(well_formed, access.save)),
            access.metadata,
            self._source,
        )
        answer = await self.session.asks.put(ask, lambda: self._policy().judge(access))
        assert isinstance(answer, e.PermissionReplied)
        if answer.reply == "reject":
            raise Denied(f"The user said no: {answer.message}")

    async def ask(self, questions: Sequence[Question]) -> Sequence[Sequence[str]]:
        id = self.session.kernel.runtime.ids.new("que")
        ask = e.QuestionAsked(id, self.session.id, tuple(questions), self._source)
        answer = await self.session.asks.put(ask)
        assert isinstance(answer, e.QuestionReplied), "a rejection cancels the run"
        return answer.answers

    def report_progress(self, text: str) -> None:
        self.calls.progress[self.call_id] = text = well_formed(text)
        content = (TextContent(text),)
        self.session.journal.record(
            e.ToolProgress(self.calls.message_id, self.call_id, {}, content)
        )

    def visit(self, path: Path) -> None:
        folder = path if path.is_dir() else path.parent
        if folder not in self.session.visited:
            self.session.visited |= {folder}

    def set_todos(self, todos: Sequence[Todo]) -> None:
        self.session.journal.record(e.TodoUpdated(tuple(todos)))

    async def record_changes(
        self, changes: Sequence[FileChange], contents: Mapping[str, bytes]
    ) -> None:
        self.session.kernel.snapshots.tool_wrote(self.session.root_id, changes)
        record_changes(self.session, self._source, self.calls.changed, changes, contents)
        await self.session.journal.flush()

    def watching_files(self) -> AbstractAsyncContextManager[None]:
        setup = self.calls.footing.setup
        return watching_files(self.session, setup, self._source, self.calls.changed)

    async def delegate(self, agent: str, title: str, prompt: str, child_id: str | None) -> Result:
        if child_id and child_id in self.calls.continued:
            raise ToolError(f"Another call is already continuing {child_id}. Wait for its report.")
        self.calls.continued.add(child_id)
        async with self.calls.subagent_slots:
            errand = subagents.Errand(agent, title, prompt, child_id)
            return await subagents.delegate(self.session, self.calls.footing, self._source, errand)
