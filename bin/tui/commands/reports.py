"""Commands that show the state of the session or the daemon."""

from ....protocol import operations as ops
from ....protocol import params as p
from ....protocol.errors import InvalidRequestError
from ....protocol.ids import wall_clock_ms
from ....protocol.messages import AssistantMessage
from ..desk import Desk
from ..drawing.bars import todo_blocks
from ..drawing.blocks import Block
from ..drawing.figures import count, dollars, duration
from ..drawing.pages import mcp_blocks, pair_blocks, tree_blocks
from ..widgets.dialogs import Choice, Pager, Picker, among


async def status(desk: Desk, _: str) -> None:
    daemon = (await desk.link.call(ops.INSPECT, p.Nothing())).data
    conversation, view = desk.conversation, desk.conversation.view
    model = desk.offer.model(conversation.model, conversation.agent)
    facts = [
        ("Folder", str(conversation.directory)),
        ("Agent", desk.offer.agent(conversation.agent) or "none"),
        ("Model", str(model or "none")),
    ]
    if view:
        tokens, window = view.info.tokens, desk.offer.window(model)
        spent = (
            f"{count(tokens.input)} in, {count(tokens.output + tokens.reasoning)} out, "
            f"{count(tokens.cache.read)} read from cache, {count(tokens.cache.write)} written to it"
        )
        facts += [
            ("Session", view.info.id),
            (
                "Context",
                f"{count(view.context_tokens())} of {count(window) if window else 'unknown'}",
            ),
            ("Tokens", spent),
            ("Cost", dollars(view.info.cost)),
            *(("Rule", f"{rule.effect} {rule.action} {rule.resource}") for rule in view.rules),
        ]
    uptime = duration(wall_clock_ms() - daemon.started)
    facts += [
        ("Daemon", f"version {daemon.version}, process {daemon.pid}, up {uptime}"),
        ("Config", str(desk.home.config_file)),
        ("Log", str(desk.home.log_file)),
    ]
    await desk.show(Pager("Status", pair_blocks("fact", facts)))


async def tree(desk: Desk, _: str) -> None:
    async def look() -> list[Block]:
        return list(tree_blocks((await desk.link.call(ops.INSPECT, p.Nothing())).data.tree))

    await desk.show(Pager("The daemon's tasks, live", await look(), again=look))


async def mcp(desk: Desk, _: str) -> None:
    async def look() -> list[Block]:
        here = p.InLocation(location=desk.conversation.location)
        return list(mcp_blocks((await desk.link.call(ops.MCP, here)).data))

    await desk.show(Pager("MCP servers", await look(), again=look))


async def todos(desk: Desk, _: str) -> None:
    if not desk.view().todos:
        raise InvalidRequestError("The agent has made no plan in this session.")
    await desk.show(Pager("Plan", todo_blocks(desk.view().todos, whole=True)))


async def jobs(desk: Desk, _: str) -> None:
    session_id = desk.view().info.id

    async def search(query: str) -> list[Choice[str]]:
        found = (await desk.link.call(ops.JOBS, p.InSession(session_id))).data
        return list(await among([Choice(job.id, job.command, job.status) for job in found])(query))

    async def stop(job_id: str) -> None:
        await desk.link.call(ops.JOB_STOP, p.OneJob(session_id, job_id))

    await desk.show(
        Picker("Background jobs", search, verb="close", live=True, remove=("stop", stop))
    )


async def history(desk: Desk, _: str) -> None:
    choices = [Choice(text, text) for text in dict.fromkeys(reversed(desk.memory.history))]
    if text := await desk.show(Picker("Earlier prompts", among(choices), verb="edit")):
        desk.give_back(text)


async def copy(desk: Desk, _: str) -> None:
    for message in reversed(desk.view().messages()):
        if isinstance(message, AssistantMessage) and message.text:
            desk.app.copy_to_clipboard(message.text)
            desk.tell("Copied the last answer.")
            return
    raise InvalidRequestError("There is no answer to copy yet.")
