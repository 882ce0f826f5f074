"""Sending input to a session. All that is slow or can be refused happens before its mailbox."""

import contextlib

import attrs

from ....protocol import codec
from ....protocol import events as e
from ....protocol import operations as ops
from ....protocol import params as p
from ....protocol.errors import ConflictError, InvalidRequestError, NotFoundError, SetupError
from ....protocol.ids import content_hash
from ....protocol.results import Data
from ....protocol.values import Admitted, AgentMention, Prompt
from ....store import queries
from ....tools.attachments import load_attachments
from ....tools.skill import skill_text
from ...location.commands import expand
from ...session import mail
from ...session.answer_format import check_schema
from ...session.budget import Budget
from .caller import Caller, handles

FITS_ANY_WINDOW_BYTES = 2048


@handles(ops.PROMPT)
async def prompt(caller: Caller, request: p.SendPrompt) -> Data[Admitted]:
    if not request.prompt.text.strip() and not request.prompt.files:
        raise InvalidRequestError("The prompt is empty. Give text or a file.", field="prompt.text")
    return await _admit(caller, request, _digest(request.prompt, request.format))


@handles(ops.COMMAND)
async def command(caller: Caller, request: p.RunCommand) -> Data[Admitted]:
    prompt = Prompt("") if _is_resend(caller, request.id) else await _expand(caller, request)
    sent = p.SendPrompt(request.session_id, prompt, request.id, request.delivery, env=request.env)
    return await _admit(caller, sent, _digest(request.command, request.arguments))


async def _expand(caller: Caller, request: p.RunCommand) -> Prompt:
    """Fill in a command's template, and switch to its agent and model unless it is a subtask."""
    kernel, session_id = caller.kernel, request.session_id
    setup = await caller.setup(caller.state(session_id).info.location)
    if not (command := setup.commands.get(request.command)):
        known = ", ".join(setup.commands)
        raise NotFoundError(f"There is no command {request.command!r}. Choose one of {known}.")
    text = expand(command, request.arguments)
    agent = setup.agent(command.agent) if command.agent else None
    if command.subtask or (command.subtask is None and agent and agent.mode == "subagent"):
        return Prompt(text, agents=(AgentMention(command.agent or "general", model=command.model),))
    if (agent or command.model) and request.delivery == "queue" and caller.state(session_id).run:
        # The switch would take hold at once, and could lift the limits of the work under way.
        raise ConflictError(
            f"/{command.name} switches agent or model, so it cannot be queued. "
            "Send it as a steer, or once the session is idle."
        )
    ids = kernel.runtime.ids
    if agent:
        await kernel.ask(session_id, mail.Amend(e.AgentSwitched(ids.new("msg"), agent.id)))
    if command.model:
        await kernel.ask(session_id, mail.Amend(e.ModelSwitched(ids.new("msg"), command.model)))
    return Prompt(text)


async def _admit(caller: Caller, request: p.SendPrompt, digest: str) -> Data[Admitted]:
    kernel, prompt, blobs = caller.kernel, request.prompt, {}
    size = len(prompt.text.encode())
    is_plain = (
        size <= min(FITS_ANY_WINDOW_BYTES, kernel.limits.prompt_bytes)
        and not (prompt.files or prompt.agents)
        and request.format is None
    )
    # A resend gets its receipt even if its attachments have gone since.
    if not is_plain and not _is_resend(caller, request.id):
        prompt, blobs = await _check_and_load(caller, request, size)
    kind = mail.Steer if request.delivery == "steer" else mail.Queue
    id = request.id or kernel.runtime.ids.new("msg")
    sent = kind(id, prompt, digest, request.resume, request.format, blobs, request.env)
    return Data(await kernel.ask(request.session_id, sent))


async def _check_and_load(
    caller: Caller, request: p.SendPrompt, size: int
) -> tuple[Prompt, dict[str, bytes]]:
    kernel, prompt, blobs = caller.kernel, request.prompt, dict[str, bytes]()
    if size > kernel.limits.prompt_bytes:
        raise InvalidRequestError(
            f"The prompt has {size} bytes, and the limit is {kernel.limits.prompt_bytes} "
            "(limits.prompt_bytes). Save it as a file for the agent to read.",
            field="prompt.text",
        )
    if (schema := request.format) is not None:
        await kernel.runtime.blocking(lambda: check_schema(schema))
    if prompt.agents:
        setup = await caller.setup(caller.state(request.session_id).info.location)
        try:
            for mention in prompt.agents:
                setup.agent(mention.name)
        except SetupError as error:
            raise InvalidRequestError(error.message, field="prompt.agents") from None
    if given := prompt.files:
        setup = await caller.setup(caller.state(request.session_id).info.location)
        files, blobs = await kernel.runtime.blocking(
            lambda: load_attachments(given, setup.place, setup.config)
        )
        prompt = attrs.evolve(prompt, files=files)
    texts = [f.blob for f in prompt.files or () if not (f.mime or "").startswith("image/")]
    size += sum(len(blobs[hash]) for hash in texts if hash)
    # With no usable model the prompt is admitted, and its run says what to put right.
    with contextlib.suppress(SetupError):
        await _check_fit(caller, request, size, images=len(prompt.files or ()) - len(texts))
    return prompt, blobs


async def _check_fit(caller: Caller, request: p.SendPrompt, text_bytes: int, images: int) -> None:
    """The prompt being answered is never summarised, so one that cannot fit would never run."""
    kernel, info = caller.kernel, caller.state(request.session_id).info
    setup = await caller.setup(info.location)
    named, env = info.model or setup.agent(info.agent).model, request.env or kernel.env
    model = await kernel.models.resolve(setup.config, named, env)
    if not Budget.of(model.limit, setup.config.compaction).admits(text_bytes, images):
        raise InvalidRequestError(
            f"The prompt cannot fit in the {model.limit.context}-token window of {model.ref}. "
            "Send less, name a file for the agent to read, or use a larger model.",
            field="prompt",
        )


def _is_resend(caller: Caller, id: str | None) -> bool:
    return bool(id and caller.kernel.store.peek(lambda db: queries.admission(db, id)))


def _digest(*as_sent: object) -> str:
    return content_hash(codec.canonical(as_sent))[:32]


@handles(ops.SKILL)
async def skill(caller: Caller, request: p.LoadSkill) -> None:
    setup = await caller.setup(caller.state(request.session_id).info.location)
    if not (found := setup.skills.get(request.name)):
        raise NotFoundError(f"There is no skill {request.name!r}. `skill.list` shows all of them.")
    note = mail.Note(await caller.kernel.runtime.blocking(lambda: skill_text(found)), True)
    caller.kernel.sessions.post(request.session_id, note)
    caller.step_aside()
    await note.reply.wait()


@handles(ops.INBOX)
async def inbox(caller: Caller, request: p.InSession) -> Data[tuple[Admitted, ...]]:
    return await caller.read(lambda db: Data(queries.inbox(db, request.session_id)))


@handles(ops.INBOX_CANCEL)
async def withdraw(caller: Caller, request: p.OneMessage) -> None:
    await caller.kernel.ask(request.session_id, mail.Withdraw(request.message_id))
