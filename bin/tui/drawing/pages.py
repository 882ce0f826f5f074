"""Whole pages: the first screen, help, diffs, requests for permission and the daemon's state."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from ....protocol import codec
from ....protocol.catalog import McpServerInfo
from ....protocol.events import PermissionAsked
from ....protocol.results import TaskNode
from ....protocol.text import headline
from ....protocol.values import FileDiff, RevertState
from ..offer import Offer
from .bars import line
from .blocks import Block, Gutter, marked, plain, text_blocks
from .code import change_counts, diff_blocks, diff_rows, highlighted
from .figures import counted

Pairs = Sequence[tuple[str, str]]

KEYS: Pairs = (
    ("enter", "Send. During a run this steers: the model sees it at its next step"),
    ("tab", "Queue for when the run is done"),
    ("esc", "Interrupt. The inbox stays"),
    ("ctrl+j", "New line (also shift+enter, or \\ then enter)"),
    ("↑ ↓", "Pull the last pending prompt back to edit, or go through history"),
    ("@ ! /", "Attach a file, run a shell command, or give a command"),
    ("shift+tab", "Next agent; or set your draft aside to answer a request"),
    ("pgup pgdn", "Scroll. A click opens a card, and dragging copies text"),
    ("ctrl+c", "Clear the draft; twice to close. The work goes on"),
)
_FIRST_KEYS: Pairs = (
    ("enter", "send; during a run, steer it"),
    ("tab", "queue a prompt for afterwards"),
    ("esc", "interrupt"),
    ("@  !  /", "attach a file, run a shell command, give a command"),
    ("ctrl+s", "earlier sessions"),
    ("ctrl+p", "everything else"),
)
_WAYS_TO_A_MODEL: Pairs = (
    ("Anthropic", "export ANTHROPIC_API_KEY=…"),
    ("OpenAI", "export OPENAI_API_KEY=…"),
    ("OpenRouter", "export OPENROUTER_API_KEY=…"),
)
_LOCAL_MODELS: Pairs = (
    ("Ollama", "/model ollama/NAME"),
    ("llama.cpp", "/model llama.cpp/NAME"),
    ("LM Studio", "/model lmstudio/NAME"),
)


def say(key: str, text: str, style: str = "") -> Block:
    return Block(key, plain, (text, style), gap=True)


def pair_blocks(key: str, pairs: Pairs, gap: bool = False) -> list[Block]:
    width = max((len(name) for name, _ in pairs), default=0)
    return [
        Block(f"{key}{index}", _draw_pair, (name.ljust(width), meaning), gap and not index)
        for index, (name, meaning) in enumerate(pairs)
    ]


def _draw_pair(name: str, meaning: str) -> Gutter:
    return Gutter(plain(f"  {name}  ", "accent"), plain(meaning))


def welcome(offer: Offer, has_model: bool, config_file: str) -> list[Block]:
    if offer.problem:
        blocks = [say("head", "Something needs putting right", "bold"), say("why", offer.problem)]
    elif offer.models is not None and not has_model:
        blocks = [
            say("head", "Choose a model to begin", "bold"),
            say("keys", "Close this (ctrl+d), set one key, and start greenroom again:"),
            *pair_blocks("key", _WAYS_TO_A_MODEL),
            say("local", "Or type the name of a model that a local server has:"),
            *pair_blocks("local", _LOCAL_MODELS),
            say(
                "config", f'To keep it, put {{"model": "PROVIDER/NAME"}} in {config_file}', "muted"
            ),
        ]
    else:
        blocks = [
            say("head", "What shall we work on?", "bold"),
            say("promise", "Close this window whenever you like. The work goes on.", "muted"),
            *pair_blocks("key", _FIRST_KEYS, gap=True),
        ]
    if offer.needs_trust:
        text = "Some of this project's config is off until you trust it. /trust shows what it does."
        blocks.append(Block("trust", marked, ("! ", text, "warning"), gap=True))
    return blocks


def file_diffs(files: Sequence[FileDiff], backwards: bool = False) -> list[Block]:
    """List the files, and then show each one's changes, or what reversing them would do."""
    blocks = [Block(f"file{at}", _draw_file, (file, backwards)) for at, file in enumerate(files)]
    for at, file in enumerate(files):
        if len(files) > 1:
            blocks.append(say(f"name{at}", file.path, "bold"))
        blocks += diff_blocks(f"file{at}", diff_rows(file.patch, backwards))
    return blocks


def _draw_file(file: FileDiff, backwards: bool) -> Text:
    status, counts = file.status, change_counts(file.additions, file.deletions)
    if backwards:
        status = {"added": "deleted", "deleted": "added"}.get(status, status)
        counts = change_counts(file.deletions, file.additions)
    return Text.assemble(plain(f"{status:9}", "muted"), plain(file.path), " ", counts)


def undo_blocks(prompt: str, revert: RevertState) -> list[Block]:
    """Put first what the undo will not do."""
    blocks = [Block("lead", plain, (f"Takes back “{headline(prompt)}” and all that followed.",))]
    if revert.conflicts:
        blocks.append(say("conflicts", "These files are left as they are:", "warning"))
        blocks += [
            Block(f"conflict{at}", marked, ("  ", f"{conflict.path}: {conflict.reason}"))
            for at, conflict in enumerate(revert.conflicts)
        ]
    for at, text in enumerate(revert.untracked):
        blocks.append(Block(f"untracked{at}", marked, ("! ", text, "warning"), gap=not at))
    return [*blocks, _files_heading(revert), *file_diffs(revert.files)]


def redo_blocks(revert: RevertState) -> list[Block]:
    lead = Block("lead", plain, ("Brings back the messages that were undone.",))
    return [lead, _files_heading(revert), *file_diffs(revert.files, backwards=True)]


def _files_heading(revert: RevertState) -> Block:
    files = counted(len(revert.files), "file")
    return say("files", f"It changes {files}:" if revert.files else "It changes no file.", "bold")


def permission_blocks(ask: PermissionAsked, directory: str) -> list[Block]:
    """Show all that is asked for. Nothing is shortened."""
    details = dict(ask.metadata or {})
    command, diff = details.pop("command", None), details.pop("diff", None)
    blocks: list[Block] = []
    if command is not None:
        blocks += text_blocks("command", str(command), _draw_command)
    if (command is None or ask.action != "bash") and ask.resources != ("*",):
        blocks += text_blocks("resources", "\n".join(ask.resources), plain, "bold")
    for name, value in details.items():
        if value not in (*ask.resources, None) and (name, value) != ("workdir", directory):
            text = value if isinstance(value, str) else codec.dumps(value).decode()
            blocks += text_blocks(f"detail.{name}", f"{name}: {text}", plain, "muted")
    if diff:
        blocks += diff_blocks("diff", diff_rows(str(diff)))
    return blocks


def _draw_command(command: str) -> Gutter:
    return Gutter(Text(" "), highlighted(command, "bash"), style="raised")


def tree_blocks(
    node: TaskNode, stem: str = "", branch: str = "", key: str = "0"
) -> Iterator[Block]:
    facts = (
        (f"mail {node.mail}" if node.mail is not None else "", "warning" if node.mail else "muted"),
        (f"  {counted(node.restarts, 'restart')}" if node.restarts else "", "error"),
    )
    name = (" ".join(node.name.split()), "bold" if node.children else "")
    yield line(key, ((stem + branch, "line"), name), facts)
    stem += {"├─ ": "│  ", "└─ ": "   "}.get(branch, "")
    for at, child in enumerate(node.children, 1):
        yield from tree_blocks(
            child, stem, "└─ " if at == len(node.children) else "├─ ", f"{key}.{at}"
        )


def mcp_blocks(servers: Sequence[McpServerInfo]) -> Iterator[Block]:
    styles = {"connected": "accent", "failed": "error", "disabled": "muted"}
    for at, server in enumerate(servers):
        state = (server.status, styles.get(server.status, "warning"))
        yield line(f"server{at}", ((server.name, "bold"),), (state,), gap=at > 0)
        problems = "\n".join(filter(None, (server.error, *server.notices)))
        for text, style in ((problems, "warning"), (", ".join(server.tools), "muted")):
            if text:
                yield Block(f"server{at}.{style}", marked, ("  ", text, style))
    if not servers:
        yield Block("none", plain, ("No MCP servers. Add them under `mcp` in greenroom.json.",))
