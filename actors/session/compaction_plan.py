"""What a compaction keeps, and the requests that summarise the rest."""

from collections.abc import Iterator, Sequence

import attrs

from ...protocol import codec
from ...protocol import messages as m
from ...protocol.model import AssistantTurn, Image, Reasoning, Request, Text, ToolUse, UserTurn
from ...tools.output import shorten
from .budget import Budget
from .closing import is_final_answer
from .conversation import Entry

TOOL_TEXT_BYTES = 2_000  # Enough to tell what a call was and how it went.
PIECES_MAX = 12

INSTRUCTIONS = """\
Above is the record of a coding session. It is about to be replaced by your summary, from which \
the work must carry on. Keep what the user asked for and forbade, decisions with their reasons, \
exact names, paths and commands, and errors that are still open. Fold in any earlier summary. \
Do not continue the work. Use at most {words} words, under exactly these headings:

## Objective
## Important Details
## Work State
(Completed, Active, Blocked)
## Next Move
## Relevant Files"""


@attrs.frozen
class Plan:
    summarised: tuple[Entry, ...]
    kept: tuple[str, ...]


def plan(entries: Sequence[Entry], tail: int, room: int) -> Plan | None:
    """Keep the prompts still being answered, and then the newest messages within `tail` tokens.

    The newest prompt is always kept, and the others while they fit in `room`. Returns None if
    there would be nothing new to summarise.
    """
    sent = [x for x in entries if x.turn and not isinstance(x.message, m.SystemMessage)]
    kept: set[str] = set()
    for entry in reversed(sent):
        if is_final_answer(entry.message):
            break
        if isinstance(entry.message, m.UserMessage) and (entry.tokens <= room or not kept):
            kept.add(entry.message.id)
            room -= entry.tokens
    tail = min(tail, room)
    for entry in reversed(sent):
        if entry.message.id not in kept:
            tail -= entry.tokens
            if tail < 0 or isinstance(entry.message, m.CompactionMessage):
                break
            kept.add(entry.message.id)
    dropped = [entry for entry in sent if entry.message.id not in kept]
    if all(isinstance(entry.message, m.CompactionMessage) for entry in dropped):
        return None
    # The summariser also reads the kept prompts that its material follows from.
    summarised = sent[: sent.index(dropped[-1]) + 1]
    return Plan(tuple(summarised), tuple(x.message.id for x in sent if x.message.id in kept))


def pieces(entries: Sequence[Entry], piece_bytes: int) -> list[str]:
    """Write entries out as text, in pieces that each fit one request.

    Of a history that is too long even so, the start and the end are what matter most.
    """
    found: list[list[str]] = [[]]
    size = 0
    for entry in entries:
        text = shorten("\n".join(_lines(entry)), piece_bytes)
        length = len(text.encode()) + 2
        if size + length > piece_bytes and found[-1]:
            found.append([])
            size = 0
        found[-1].append(text)
        size += length
    if len(found) > PIECES_MAX:
        found[1 : 1 - PIECES_MAX] = []
    return ["\n\n".join(piece) for piece in found]


def _lines(entry: Entry) -> Iterator[str]:
    assert entry.turn
    speaker = "Assistant" if isinstance(entry.turn, AssistantTurn) else "User"
    for part in entry.turn.parts:
        match part:
            case Text(text):
                yield f"[{speaker}] {text}"
            case Image():
                yield f"[{speaker}] (an image)"
            case ToolUse():
                result = "\n".join(item.text for item in part.result if isinstance(item, Text))
                arguments = codec.dumps(part.input).decode()
                yield f"[Call] {part.name} {shorten(arguments, TOOL_TEXT_BYTES)}"
                label = "Error" if part.is_error else "Result"
                yield f"[{label}] {shorten(result, TOOL_TEXT_BYTES)}"
            case Reasoning():
                pass


def summary_request(earlier: str, piece: str, budget: Budget, words: int) -> Request:
    record = f"[Summary so far]\n{earlier}\n\n{piece}" if earlier else piece
    text = f"<record>\n{record}\n</record>\n\n{INSTRUCTIONS.format(words=words)}"
    return Request((), (UserTurn((Text(text),)),), max_output_tokens=budget.summary)
