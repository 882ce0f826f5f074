"""What crosses a real WebSocket is what `rpc.discover` describes."""

import itertools
import json

import pytest
import trio
from trio_websocket import open_websocket_url

from greenroom.actors.providers.scripted import Think, Use
from greenroom.protocol.events import BODIES
from greenroom.protocol.operations import OPERATIONS
from greenroom.protocol.params import InLocation, InSession
from support import described

ALLOW_ALL = [{"action": "*", "resource": "*", "effect": "allow"}]
QUESTION = {"question": "Which?", "header": "Pick", "options": [{"label": "a"}]}


class CheckingClient:
    """Validates every frame, in both directions."""

    def __init__(self, socket):
        self.socket, self.ids = socket, itertools.count(1)
        self.answered, self.heard, self.events, self.unread = set(), set(), [], 0

    async def call(self, method, **params):
        answer = await self.exchange(method, params)
        assert "result" in answer, answer
        described.check_result(method, result := answer["result"])
        self.answered.add(method)
        return result.get("data", result) if result else None

    async def exchange(self, method, params):
        described.check_params(method, params)
        await self.send(id=(id := next(self.ids)), method=method, params=params)
        while "method" in (message := await self.receive()):
            pass
        assert message["id"] == id
        return message

    async def until(self, kind):
        while True:
            for event in self.events[self.unread :]:
                self.unread += 1
                if event["type"] == kind:
                    return event["data"]
            await self.receive()

    async def send(self, **message):
        await self.socket.send_message(json.dumps({"jsonrpc": "2.0", **message}))

    async def receive(self):
        with trio.fail_after(30):
            message = json.loads(await self.socket.get_message())
        if method := message.get("method"):
            self.heard.add(method)
            params = message["params"]
            for event in params.get("events", ()):
                described.check_event(event)  # Quicker and clearer than trying every type.
                self.events.append(event)
            described.check_params(
                method, params | {"events": []} if "events" in params else params
            )
        if method == "tool.call":
            described.check_result(method, result := {"text": "lent"})
            await self.send(id=message["id"], result=result)
        return message


@pytest.fixture
async def peer(daemon):
    headers = [(b"Authorization", f"Bearer {daemon.info.token}".encode())]
    async with open_websocket_url(daemon.info.url, extra_headers=headers) as socket:
        yield CheckingClient(socket)


async def test_a_tour_of_every_operation_fits_the_schema(peer, model, project, home):
    (project / "a.txt").write_text("one\n")
    (project / "notes").mkdir()
    skill = project / ".agents/skills/tidy/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: tidy\ndescription: Tidies.\n---\nTidy up.\n")
    config = {"references": {"notes": str(project / "notes")}}
    config["mcp"] = {"servers": {"off": {"type": "local", "command": ["x"], "disabled": True}}}
    home.config_file.write_text(json.dumps(config))
    here = {"location": {"directory": str(project)}}
    await peer.call("event.subscribe")
    s = {"sessionID": (await peer.call("session.create", **here))["id"]}

    await _run_with_tools_and_asks(peer, model, s, here)
    await _change_the_session(peer, model, s, project)

    for name, operation in OPERATIONS.items():
        reads = (operation.route or "").startswith("GET") and not operation.streams
        wanted = {InLocation: here, InSession: s}.get(operation.params)
        if reads and wanted:
            await peer.call(name, **wanted)
    for name in ("health.get", "daemon.inspect", "rpc.discover", "session.list"):
        await peer.call(name)
    for name in ("model.list", "provider.list", "fs.list", "location.trust"):
        await peer.call(name, **here)
    await peer.call("provider.get", providerID="scripted", **here)
    await peer.call("fs.read", path="a.txt", **here)
    assert await peer.call("fs.find", query="a.txt", **here)
    assert await peer.call("session.search", query="begin")
    assert await peer.call("session.history", limit=5, **s)
    [latest, *_] = await peer.call("session.messages", **s)
    await peer.call("session.message", messageID=latest["id"], **s)

    await peer.call("subscription.cancel", subscription=1)
    await peer.call(
        "session.events", live=True, after=(await peer.call("session.snapshot", **s))["seq"], **s
    )
    await peer.call("session.delete", **s)
    while "subscription.ended" not in peer.heard:
        await peer.receive()
    await peer.call("daemon.stop")

    assert peer.answered == set(OPERATIONS)
    assert peer.heard == {"events", "subscription.ended", "tool.call"}
    assert len({event["type"] for event in peer.events}) > len(BODIES) * 3 / 4


async def _run_with_tools_and_asks(peer, model, s, here):
    model.script += [
        [Think("Hm."), "Working.", Use("write", {"path": "b.txt", "content": "b"}), Use("lent")],
        Use("bash", {"command": "echo two >> a.txt"}),
        Use("todowrite", {"todos": [{"content": "Test", "status": "pending"}]}),
        [Use("read", {"path": "missing"}), Use("question", {"questions": [QUESTION]})],
        Use("bash", {"command": "echo started; sleep 60", "background": True}),
        Use("task", {"description": "Look", "prompt": "Look.", "agent": "explore"}),
        "Looked.",
        Use("question", {"questions": [QUESTION]}),
    ]
    await peer.call("tool.register", name="lent", description="Lent.", inputSchema={}, **s)
    prompt = {"text": "begin", "files": [{"uri": "data:text/plain,hello"}]}
    receipt = await peer.call("session.prompt", prompt=prompt, **s)
    await peer.call("session.blob", hash=receipt["prompt"]["files"][0]["blob"], **s)

    ask = {"requestID": (await peer.until("permission.v2.asked"))["id"], **s}
    assert await peer.call("session.active")
    assert await peer.call("permission.request.list", **here)
    await peer.call("session.permission.get", **ask)
    await peer.call("session.permission.reply", reply="always", **ask)
    [saved, *_] = await peer.call("permission.saved.list", **here)
    await peer.call("permission.saved.remove", id=saved["id"])
    await peer.call("session.permission.set", rules=ALLOW_ALL, **s)
    await peer.call("session.permission.create", action="bash", resources=["ls"], **s)

    ask = {"requestID": (await peer.until("question.v2.asked"))["id"], **s}
    assert (await peer.call("session.snapshot", **s))["questions"]
    await peer.call("session.question.reply", answers=[["a"]], **ask)
    ask = {"requestID": (await peer.until("question.v2.asked"))["id"], **s}
    await peer.call("session.question.reject", **ask)
    assert (await peer.call("session.wait", **s))["reason"] == "declined"

    [job] = await peer.call("session.job.list", **s)
    await peer.call("session.job.stop", jobID=job["id"], **s)
    assert await peer.call("session.diff", **s)
    assert (await peer.call("session.revert.stage", messageID=receipt["id"], **s))["files"]
    await peer.call("session.revert.clear", **s)
    await peer.call("session.fork", **s)
    await peer.call("session.revert.stage", messageID=receipt["id"], **s)
    await peer.call("session.revert.commit", **s)


async def _change_the_session(peer, model, s, project):
    held = await peer.call("session.prompt", prompt={"text": "later"}, resume=False, **s)
    assert await peer.call("session.inbox.list", **s)
    await peer.call("session.inbox.cancel", messageID=held["id"], **s)
    for method, params in {
        "mcp.register": {"servers": {}},
        "session.rename": {"title": "Tour"},
        "session.archive": {"archived": False},
        "session.switchAgent": {"agent": "plan"},
        "session.switchModel": {"model": {"providerID": "scripted", "id": "model"}},
        "session.skill": {"name": "tidy"},
        "session.shell": {"command": "echo mine"},
        "session.command": {"command": "review"},
        "session.compact": {},
        "session.move": {"location": {"directory": str(project / "notes")}},
    }.items():
        await peer.call(method, **params, **s)
        await peer.call("session.wait", **s)
    model.script.append(["Half", trio.Event()])
    peer.unread = len(peer.events)
    await peer.call("session.resume", **s)
    await peer.until("session.next.step.started")
    await peer.call("session.interrupt", **s)


async def test_errors_are_those_that_each_operation_declares(peer, project):
    here = {"location": {"directory": str(project)}}
    nowhere = {"location": {"directory": str(project / "gone")}}
    s = {"sessionID": (await peer.call("session.create", **here))["id"]}
    await peer.call("session.prompt", id="msg_1", prompt={"text": "a"}, resume=False, **s)
    needed = {
        "fs.read": {"path": "a"},
        "fs.find": {"query": "a"},
        "provider.get": {"providerID": "a"},
    }
    refused = [
        *(
            (name, needed.get(name, {}) | nowhere)
            for name, operation in OPERATIONS.items()
            if issubclass(operation.params, InLocation)
        ),
        *(
            (name, {"sessionID": "ses_unknown"})
            for name, operation in OPERATIONS.items()
            if operation.params is InSession
        ),
        ("session.prompt", {"id": "msg_1", "prompt": {"text": "b"}, **s}),
        ("session.events", {"after": 99, **s}),
        ("session.messages", {"cursor": "junk", **s}),
        ("session.message", {"messageID": "msg_2", **s}),
        ("session.permission.reply", {"requestID": "per_1", "reply": "once", **s}),
        ("session.question.reject", {"requestID": "que_1", **s}),
        ("session.job.stop", {"jobID": "job_1", **s}),
        ("provider.get", {"providerID": "none", **here}),
        ("fs.read", {"path": "../home/server.json", **here}),
    ]
    for method, params in refused:
        answer = await peer.exchange(method, params)
        assert "error" in answer, method
        described.check_error(method, answer["error"])
