"""The table of operations. Both transports, the client, the schema and the reference read it."""

from typing import Any, Generic, TypeVar

import attrs

from . import catalog, errors
from . import params as p
from . import results as r
from .codec import JsonObject
from .events import PermissionAsked, QuestionAsked
from .messages import Message
from .results import Data, Located, Page
from .values import Admitted, FileDiff, JobInfo, RevertState, SavedRule, SessionInfo

P = TypeVar("P")
R = TypeVar("R")
NoResult = type(None)


@attrs.frozen(eq=False)
class Operation(Generic[P, R]):
    """`route` is None for an operation that needs a WebSocket.

    One that `streams` answers null and then sends events. Requests to one session take effect in
    the order sent; one that `waits` does not hold up those behind it until it has its answer.
    """

    name: str
    params: type[P]
    result: type[R]
    route: str | None
    summary: str
    raises: tuple[type[errors.GreenroomError], ...] = ()
    streams: bool = False
    waits: bool = False


_S = "/api/session/{sessionID}"
_CONFLICT = (errors.ConflictError,)
_SETUP = (errors.SetupError,)
_NO_MESSAGE = (errors.MessageNotFoundError,)
_NO_PERMISSION = (errors.PermissionNotFoundError,)
_NO_QUESTION = (errors.QuestionNotFoundError,)
_NOT_FOUND = (errors.NotFoundError,)
_NO_FILE = (errors.ForbiddenError, *_NOT_FOUND, *_SETUP)

# fmt: off
HEALTH = Operation(
    "health.get", p.Nothing, r.Health, "GET /api/health",
    "Check that the daemon answers.")
INSPECT = Operation(
    "daemon.inspect", p.Nothing, Data[r.Inspection], "GET /api/daemon",
    "Show the live task tree, with mailbox depths and restarts.")
STOP = Operation(
    "daemon.stop", p.Nothing, NoResult, "POST /api/daemon/stop",
    "Stop the daemon in order. Runs end as `interrupted`.")
DISCOVER = Operation(
    "rpc.discover", p.Nothing, JsonObject, "GET /api/discover",
    "Return this table as an OpenRPC document.")
SUBSCRIBE = Operation(
    "event.subscribe", p.Nothing, NoResult, "GET /api/event",
    "Follow the events of every session from now on, deltas included.", streams=True)
UNSUBSCRIBE = Operation(
    "subscription.cancel", p.CancelSubscription, NoResult, None,
    "End a subscription, named by the id of the request that began it.")

CREATE = Operation(
    "session.create", p.CreateSession, Data[SessionInfo], "POST /api/session",
    "Create a session. A known `id` returns that session unchanged.", _SETUP)
LIST = Operation(
    "session.list", p.ListSessions, Page[SessionInfo], "GET /api/session",
    "List sessions.", (errors.InvalidCursorError,))
ACTIVE = Operation(
    "session.active", p.Nothing, Data[dict[str, r.Running]], "GET /api/session/active",
    "List the sessions that have a run open.")
SEARCH = Operation(
    "session.search", p.SearchSessions, Data[tuple[r.SearchHit, ...]], "GET /api/session/search",
    "Find the sessions with a message that has all these words, latest match first.")
GET = Operation(
    "session.get", p.InSession, Data[SessionInfo], f"GET {_S}",
    "Describe a session.")
SNAPSHOT = Operation(
    "session.snapshot", p.InSession, Data[r.Snapshot], f"GET {_S}/snapshot",
    "Return all that a client needs to draw a session, as of one sequence number.")
RENAME = Operation(
    "session.rename", p.Rename, NoResult, f"POST {_S}/rename",
    "Set the title.")
ARCHIVE = Operation(
    "session.archive", p.Archive, NoResult, f"POST {_S}/archive",
    "Hide a session from `session.list`, or show it again.")
DELETE = Operation(
    "session.delete", p.InSession, NoResult, f"DELETE {_S}",
    "Stop a session and its subagents, and erase them.", _CONFLICT)
MOVE = Operation(
    "session.move", p.Move, NoResult, f"POST {_S}/move",
    "Change an idle session's directory.", _CONFLICT + _SETUP)
FORK = Operation(
    "session.fork", p.Fork, Data[SessionInfo], f"POST {_S}/fork",
    "Copy the history into a new session, under new ids.", _NO_MESSAGE + _CONFLICT)
SWITCH_AGENT = Operation(
    "session.switchAgent", p.SwitchAgent, NoResult, f"POST {_S}/agent",
    "Use another agent from the next step on.")
SWITCH_MODEL = Operation(
    "session.switchModel", p.SwitchModel, NoResult, f"POST {_S}/model",
    "Use another model from the next step on.")

PROMPT = Operation(
    "session.prompt", p.SendPrompt, Data[Admitted], f"POST {_S}/prompt",
    "Put a prompt in the inbox. It is on disk when the receipt comes.", _CONFLICT)
COMMAND = Operation(
    "session.command", p.RunCommand, Data[Admitted], f"POST {_S}/command",
    "Expand a command's template and send it as a prompt.", _NOT_FOUND + _CONFLICT + _SETUP)
SKILL = Operation(
    "session.skill", p.LoadSkill, NoResult, f"POST {_S}/skill",
    "Add a skill's text to the history, at the next step boundary.", _NOT_FOUND + _SETUP,
    waits=True)
SHELL = Operation(
    "session.shell", p.RunShell, NoResult, f"POST {_S}/shell",
    "Start the user's own command in an idle session. Its output joins the history.", _CONFLICT)
INBOX = Operation(
    "session.inbox.list", p.InSession, Data[tuple[Admitted, ...]], f"GET {_S}/inbox",
    "List the prompts that the model has not seen yet.")
INBOX_CANCEL = Operation(
    "session.inbox.cancel", p.OneMessage, NoResult, f"DELETE {_S}/inbox/{{messageID}}",
    "Withdraw a prompt that the model has not seen yet.", _NO_MESSAGE + _CONFLICT)
RESUME = Operation(
    "session.resume", p.WithEnv, NoResult, f"POST {_S}/resume",
    "Start a run with no new input, unless one is open.")
INTERRUPT = Operation(
    "session.interrupt", p.InSession, NoResult, f"POST {_S}/interrupt",
    "End the open run, and answer once it has ended. The inbox stays.")
WAIT = Operation(
    "session.wait", p.InSession, Data[r.Outcome], f"POST {_S}/wait",
    "Answer when the session is idle, with how its last run ended.", waits=True)
COMPACT = Operation(
    "session.compact", p.WithEnv, NoResult, f"POST {_S}/compact",
    "Start a compaction now, or at the running session's next step boundary.")

MESSAGES = Operation(
    "session.messages", p.ListMessages, Page[Message], f"GET {_S}/message",
    "Page through the transcript, by default from the newest message.",
    (errors.InvalidCursorError,))
MESSAGE = Operation(
    "session.message", p.OneMessage, Data[Message], f"GET {_S}/message/{{messageID}}",
    "Return one message.", _NO_MESSAGE)
CONTEXT = Operation(
    "session.context", p.InSession, Data[tuple[Message, ...]], f"GET {_S}/context",
    "Return the messages in the model's window.")
HISTORY = Operation(
    "session.history", p.History, r.HistoryPage, f"GET {_S}/history",
    "Page through the log.")
EVENTS = Operation(
    "session.events", p.Follow, NoResult, f"GET {_S}/event",
    "Replay the log past `after`, then follow it. `live` adds deltas and subagents' asks.",
    streams=True)
BLOB = Operation(
    "session.blob", p.OneBlob, r.FileBytes, f"GET {_S}/blob/{{hash}}",
    "Return an attachment, a tool's image, or a saved version of a file.", _NOT_FOUND)

DIFF = Operation(
    "session.diff", p.InSession, Data[tuple[FileDiff, ...]], f"GET {_S}/diff",
    "Show what the session and its subagents changed, file by file.")
REVERT_STAGE = Operation(
    "session.revert.stage", p.StageRevert, Data[RevertState], f"POST {_S}/revert/stage",
    "Undo the file changes made after a message.", _NO_MESSAGE + _CONFLICT)
REVERT_CLEAR = Operation(
    "session.revert.clear", p.InSession, NoResult, f"POST {_S}/revert/clear",
    "Take back a staged revert.", _CONFLICT)
REVERT_COMMIT = Operation(
    "session.revert.commit", p.InSession, NoResult, f"POST {_S}/revert/commit",
    "Make a staged revert final, and delete the messages that it undid.", _CONFLICT)
JOBS = Operation(
    "session.job.list", p.InSession, Data[tuple[JobInfo, ...]], f"GET {_S}/job",
    "List the session's background commands.")
JOB_STOP = Operation(
    "session.job.stop", p.OneJob, NoResult, f"POST {_S}/job/{{jobID}}/stop",
    "End a background command.", _NOT_FOUND)
TOOL_REGISTER = Operation(
    "tool.register", p.RegisterTool, NoResult, None,
    "Lend a tool to a session while this connection lasts.", _CONFLICT)
MCP_REGISTER = Operation(
    "mcp.register", p.RegisterMcp, NoResult, None,
    "Run MCP servers for one session while this connection lasts.")

PERMISSIONS = Operation(
    "session.permission.list", p.InSession, Data[tuple[PermissionAsked, ...]],
    f"GET {_S}/permission",
    "List the open permission requests of a session and its subagents.")
PERMISSION_CREATE = Operation(
    "session.permission.create", p.CheckPermission, Data[r.Verdict], f"POST {_S}/permission",
    "Judge an action by the session's rules, and open a request if they say to ask.", _SETUP)
PERMISSION_SET = Operation(
    "session.permission.set", p.SetRules, NoResult, f"POST {_S}/permission/rules",
    "Replace the rules for this session alone. They lift asks, never a deny.")
PERMISSION = Operation(
    "session.permission.get", p.OneAsk, Data[PermissionAsked],
    f"GET {_S}/permission/{{requestID}}",
    "Return one open permission request.", _NO_PERMISSION)
PERMISSION_REPLY = Operation(
    "session.permission.reply", p.ReplyPermission, NoResult,
    f"POST {_S}/permission/{{requestID}}/reply",
    "Answer one. `reject` ends the run, unless it has a `message` for the model.", _NO_PERMISSION)
ALL_PERMISSIONS = Operation(
    "permission.request.list", p.InLocation, Located[tuple[PermissionAsked, ...]],
    "GET /api/permission/request",
    "List the open permission requests of a location.", _SETUP)
SAVED = Operation(
    "permission.saved.list", p.ListSaved, Data[tuple[SavedRule, ...]], "GET /api/permission/saved",
    "List what `always` has allowed in a project.", _SETUP)
SAVED_REMOVE = Operation(
    "permission.saved.remove", p.RemoveSaved, NoResult, "DELETE /api/permission/saved/{id}",
    "Forget a saved rule.")
QUESTIONS = Operation(
    "session.question.list", p.InSession, Data[tuple[QuestionAsked, ...]], f"GET {_S}/question",
    "List the open questions of a session and its subagents.")
QUESTION_REPLY = Operation(
    "session.question.reply", p.ReplyQuestion, NoResult, f"POST {_S}/question/{{requestID}}/reply",
    "Answer with one list of strings for each question.", _NO_QUESTION)
QUESTION_REJECT = Operation(
    "session.question.reject", p.OneAsk, NoResult, f"POST {_S}/question/{{requestID}}/reject",
    "Decline to answer, which ends the run.", _NO_QUESTION)
ALL_QUESTIONS = Operation(
    "question.request.list", p.InLocation, Located[tuple[QuestionAsked, ...]],
    "GET /api/question/request",
    "List the open questions of a location.", _SETUP)

LOCATION = Operation(
    "location.get", p.InLocation, catalog.LocationInfo, "GET /api/location",
    "Resolve a directory to its project.", _SETUP)
TRUST = Operation(
    "location.trust", p.Trust, Located[catalog.TrustInfo], "POST /api/location/trust",
    "Show, grant or withdraw trust in a project's config.", _SETUP + _CONFLICT)
AGENTS = Operation(
    "agent.list", p.InLocation, Located[tuple[catalog.AgentInfo, ...]], "GET /api/agent",
    "List agents, the default first.", _SETUP)
MODELS = Operation(
    "model.list", p.ListModels, Located[tuple[catalog.ModelInfo, ...]], "GET /api/model",
    "List the models that can be used.", _SETUP)
PROVIDERS = Operation(
    "provider.list", p.ListModels, Located[tuple[catalog.ProviderInfo, ...]], "GET /api/provider",
    "List providers. Keys are left out.", _SETUP)
PROVIDER = Operation(
    "provider.get", p.OneProvider, Located[catalog.ProviderInfo], "GET /api/provider/{providerID}",
    "Describe one provider.", (errors.ProviderNotFoundError, *_SETUP))
SKILLS = Operation(
    "skill.list", p.InLocation, Located[tuple[catalog.SkillInfo, ...]], "GET /api/skill",
    "List skills.", _SETUP)
COMMANDS = Operation(
    "command.list", p.InLocation, Located[tuple[catalog.CommandInfo, ...]], "GET /api/command",
    "List commands.", _SETUP)
REFERENCES = Operation(
    "reference.list", p.InLocation, Located[tuple[catalog.ReferenceInfo, ...]],
    "GET /api/reference",
    "List references.", _SETUP)
MCP = Operation(
    "mcp.list", p.InLocation, Located[tuple[catalog.McpServerInfo, ...]], "GET /api/mcp",
    "Show the state of each MCP server.", _SETUP)
FS_READ = Operation(
    "fs.read", p.ReadFile, r.FileBytes, "GET /api/fs/read/{path}",
    "Return a file inside the location.", _NO_FILE)
FS_LIST = Operation(
    "fs.list", p.ListFiles, Located[tuple[catalog.Entry, ...]], "GET /api/fs/list",
    "List a folder inside the location, folders first.", _NO_FILE)
FS_FIND = Operation(
    "fs.find", p.FindFiles, Located[tuple[catalog.Entry, ...]], "GET /api/fs/find",
    "Find files and folders by a fuzzy match on their path.", _SETUP)
# fmt: on

_DECLARED: list[Any] = list(globals().values())
OPERATIONS: dict[str, Operation[Any, Any]] = {
    value.name: value for value in _DECLARED if type(value) is Operation
}
