"""A tool call's surroundings without a daemon: real rules, real files, and a host that records."""

import contextlib
import inspect
import os
import tempfile
from pathlib import Path

import attrs
import trio

from greenroom.protocol.config import Config
from greenroom.protocol.home import Home
from greenroom.protocol.ids import Ids
from greenroom.protocol.values import Rule
from greenroom.tools.contract import Call, Result, ToolError
from greenroom.tools.files.tracker import FileLocks, SessionFiles
from greenroom.tools.output import OutputLimits
from greenroom.tools.permissions.policy import AgentRules, Policy
from greenroom.tools.place import Place
from greenroom.tools.shell.jobs import Jobs

ALLOW_ALL = (Rule("*", "*", "allow"),)


@attrs.define
class RecordingHost:
    """Judges by the real policy, and stands in for the user, the session and the group ledger.

    `approve` answers each ask: a bool, or a function (sync or async) from the Access to a bool.
    """

    policy: Policy
    approve: object = True
    accesses: list = attrs.Factory(list)
    asks: list = attrs.Factory(list)
    progress: list = attrs.Factory(list)
    visited: list = attrs.Factory(list)
    changes: list = attrs.Factory(list)
    contents: dict = attrs.Factory(dict)
    watches: int = 0
    questions: list = attrs.Factory(list)
    answers: list = attrs.Factory(list)
    todos: tuple = ()
    delegated: list = attrs.Factory(list)
    notes: list = attrs.Factory(list)
    groups: dict = attrs.Factory(dict)

    async def authorise(self, *accesses):
        self.accesses += accesses
        verdicts = [(access, self.policy.judge(access)) for access in accesses]
        for access, verdict in verdicts:
            if verdict == "deny":
                raise ToolError(f"A rule denies {access.action} on {', '.join(access.resources)}.")
        for access, verdict in verdicts:
            if verdict == "ask":
                self.asks.append(access)
                answer = self.approve(access) if callable(self.approve) else self.approve
                if not (await answer if inspect.isawaitable(answer) else answer):
                    raise ToolError(f"The user declined {access.action}.")

    def report_progress(self, text):
        self.progress.append(text)

    def visit(self, path):
        self.visited.append(path)

    async def record_changes(self, changes, contents):
        self.changes += changes
        self.contents.update(contents)
        await trio.lowlevel.checkpoint()

    @contextlib.asynccontextmanager
    async def watching_files(self):
        self.watches += 1
        yield

    async def ask(self, questions):
        self.questions += questions
        return self.answers

    def set_todos(self, todos):
        self.todos = tuple(todos)

    async def delegate(self, agent, title, prompt, child_id):
        self.delegated.append((agent, title, prompt, child_id))
        return Result("done")

    async def remember(self, pgid, started):
        self.groups[pgid] = started

    def forget(self, pgid):
        self.groups.pop(pgid, None)


@contextlib.asynccontextmanager
async def open_call(directory, rules=(), *, approve=True, config=None, env=None, locks=None):
    """Give a Call in `directory`. `rules` are the user's, as Rules or triples, after the defaults.

    Calls that share `locks` are like sessions of one daemon. Leaving ends the call's jobs.
    """
    config = config or Config()
    with tempfile.TemporaryDirectory(prefix="greenroom-home-") as folder:
        home = Home.at(Path(os.path.realpath(folder)))  # noqa: ASYNC240
        place = Place.find(directory, home)
        user = tuple(rule if isinstance(rule, Rule) else Rule(*rule) for rule in rules)
        host = RecordingHost(Policy(place, AgentRules(user=user)), approve)
        limits = config.tool_output
        try:
            async with trio.open_nursery() as nursery:
                yield Call(
                    session_id="ses_test",
                    id="call_1",
                    place=place,
                    config=config,
                    policy=host.policy,
                    env=dict(os.environ) if env is None else env,
                    output=OutputLimits(
                        limits.max_lines, limits.max_bytes, home.tool_output / "ses_test"
                    ),
                    files=SessionFiles(locks or FileLocks()),
                    jobs=Jobs(nursery, Ids(), host, host.notes.append),
                    host=host,
                )
                nursery.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            if len(group.exceptions) == 1:  # A test's own failure reads better bare.
                raise group.exceptions[0] from None
            raise


async def use(tool, call, /, **arguments):
    """Run a tool on arguments as a model would write them, and return its Result."""
    return await tool.run(tool.decode(arguments), call)
