"""The editor bridge in this process, against a real daemon. Its output must fit ACP's schema."""

import base64
import itertools
import json
import sys
from pathlib import Path

import pytest
import trio
import trio.testing
from acp import schema

from greenroom import Stop, Think, Use
from greenroom import events as e
from greenroom.bin.acp import editor as wire
from greenroom.bin.acp.bridge import serve_editor
from greenroom.protocol.model import ProviderError

RESULTS = {
    "initialize": schema.InitializeResponse,
    "session/new": schema.NewSessionResponse,
    "session/load": schema.LoadSessionResponse,
    "session/list": schema.ListSessionsResponse,
    "session/prompt": schema.PromptResponse,
    "session/set_mode": schema.SetSessionModeResponse,
    "session/set_config_option": schema.SetSessionConfigOptionResponse,
}
TOUCH = Use("bash", {"command": "touch made"})


class Editor:
    """Answers each permission request with the option `choice`."""

    def __init__(self, stream):
        self.stream, self.updates, self.asks, self.choice = stream, [], [], "once"
        self._ids, self._buffer = itertools.count(1), b""

    def line(self, **fields):
        return json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n"

    async def receive(self):
        while b"\n" not in self._buffer:
            self._buffer += await self.stream.receive_some()
        line, _, self._buffer = self._buffer.partition(b"\n")
        message = json.loads(line)
        if message.get("method") == "session/update":
            schema.SessionNotification.model_validate(message["params"])
            self.updates.append(message["params"]["update"])
        elif message.get("method") == "session/request_permission":
            schema.RequestPermissionRequest.model_validate(message["params"])
            self.asks.append(message["params"])
            outcome = {"outcome": "selected", "optionId": self.choice}
            await self.stream.send_all(self.line(id=message["id"], result={"outcome": outcome}))
        return message

    async def response(self):
        while "method" in (message := await self.receive()):
            pass
        return message

    async def call(self, method, **params):
        await self.stream.send_all(self.line(id=next(self._ids), method=method, params=params))
        message = await self.response()
        if "error" in message:
            return message["error"]
        RESULTS[method].model_validate(message["result"])
        return message["result"]

    async def open(self, project, *servers):
        opened = await self.call("session/new", cwd=str(project), mcpServers=servers)
        self.session = opened["sessionId"]
        return opened

    async def prompt(self, text="go", *blocks):
        prompt = [{"type": "text", "text": text}, *blocks]
        return await self.call("session/prompt", sessionId=self.session, prompt=prompt)

    def got(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def text(self, speaker="agent_message"):
        return "".join(update["content"]["text"] for update in self.got(f"{speaker}_chunk"))


@pytest.fixture
async def editor(client, project):
    ours, theirs = trio.testing.memory_stream_pair()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(serve_editor, client, theirs)
        editor = Editor(ours)
        await editor.call("initialize", protocolVersion=1)
        await editor.open(project)
        yield editor
        await ours.aclose()


async def test_text_reasoning_and_the_plan_stream_once(editor, model):
    todos = [{"content": "a", "status": "pending"}, {"content": "b", "status": "cancelled"}]
    model.script = [[Think("Hm."), "One ", 0.01, "two.", Use("todowrite", {"todos": todos})], "!"]
    assert await editor.prompt() == {"stopReason": "end_turn"}
    assert (editor.text(), editor.text("agent_thought")) == ("One two.!", "Hm.")
    assert [entry["content"] for entry in editor.got("plan")[0]["entries"]] == ["a"]


async def test_an_edit_comes_with_the_whole_file_before_and_after(editor, model, project):
    (project / "a.txt").write_text("one\ntwo\n")
    model.script = [Use("edit", {"path": "a.txt", "oldString": "two", "newString": "2"})]
    await editor.prompt()
    [started], ended = editor.got("tool_call"), editor.got("tool_call_update")[-1]
    path = str(project / "a.txt")
    assert (started["kind"], started["locations"]) == ("edit", [{"path": path}])
    assert (ended["toolCallId"], ended["status"]) == (started["toolCallId"], "completed")
    texts = {"oldText": "one\ntwo\n", "newText": "one\n2\n"}
    assert ended["content"][0] == {"type": "diff", "path": path, **texts}


@pytest.mark.parametrize(("choice", "asks"), [("once", 2), ("always", 1)])
async def test_an_allowed_command_runs(editor, model, project, choice, asks):
    editor.choice, model.script = choice, [TOUCH, TOUCH]
    await editor.prompt()
    assert (project / "made").exists()
    assert len(editor.asks) == asks
    assert editor.asks[0]["toolCall"]["toolCallId"] == editor.got("tool_call")[0]["toolCallId"]


@pytest.mark.parametrize("choice", ["reject", "an option that was never offered"])
async def test_any_other_choice_ends_the_turn(editor, model, project, choice):
    editor.choice, model.script = choice, [TOUCH]
    assert await editor.prompt() == {"stopReason": "end_turn"}
    assert editor.got("tool_call_update")[-1]["status"] == "failed"
    assert not (project / "made").exists()
    assert len(model.requests) == 1


async def test_a_request_shows_its_command_as_text(editor, model):
    editor.choice = "reject"
    model.script = [Use("bash", {"command": "echo '```' \u202e\nrm x"})]
    await editor.prompt()
    shown = editor.asks[0]["toolCall"]["content"][0]["content"]["text"]
    assert shown.startswith("````\necho '```' \\u202e\nrm x\n")


async def test_a_cancel_right_behind_its_prompt_ends_that_prompt_alone(editor, model):
    model.fallback = trio.Event()
    params = {"sessionId": editor.session, "prompt": [{"type": "text", "text": "go"}]}
    await editor.stream.send_all(
        editor.line(id="p", method="session/prompt", params=params)
        + editor.line(method="session/cancel", params={"sessionId": editor.session})
    )
    assert (await editor.response())["result"] == {"stopReason": "cancelled"}
    model.fallback = "ok"
    assert await editor.prompt() == {"stopReason": "end_turn"}


async def test_how_a_run_ends_reaches_the_editor(editor, model):
    model.script = [["cut", Stop("length")], ProviderError("auth", "The key is wrong.")]
    assert await editor.prompt() == {"stopReason": "max_tokens"}
    assert "output limit" in editor.text()
    assert "The key is wrong." in (await editor.prompt())["message"]


async def test_mentions_and_selections_reach_the_model(editor, model, project):
    (project / "a b.txt").write_text("on disk")
    link = {"type": "resource_link", "uri": (project / "a b.txt").as_uri(), "name": "a b.txt"}
    selection = {"type": "resource", "resource": {"uri": "file:///b.py#L1", "text": "unsaved"}}
    blob = {"uri": "x:c", "mimeType": "text/plain", "blob": base64.b64encode(b"bytes").decode()}
    await editor.prompt("See ", link, selection, {"type": "resource", "resource": blob})
    sent = repr(model.requests[0].messages)
    assert all(text in sent for text in ("on disk", "unsaved", "bytes"))


async def test_modes_are_the_primary_agents(editor, client, project):
    modes = (await editor.open(project))["modes"]
    assert modes["currentModeId"] == "build"
    assert [mode["id"] for mode in modes["availableModes"]] == ["build", "plan"]
    refusal = await editor.call("session/set_mode", sessionId=editor.session, modeId="nope")
    assert refusal["code"] == -32602
    choice = {"sessionId": editor.session, "configId": "mode", "value": "plan"}
    options = (await editor.call("session/set_config_option", **choice))["configOptions"]
    assert [option["currentValue"] for option in options] == ["plan", "scripted/model"]
    await editor.prompt()
    assert (await client.session(editor.session).messages())[-1].agent == "plan"


async def test_a_slash_command_is_listed_and_expanded(editor, model, project):
    other = project / "other"
    (other / ".greenroom/commands").mkdir(parents=True)
    (other / ".greenroom/commands/greet.md").write_text("Say hello to $ARGUMENTS")
    await editor.open(other)
    await editor.prompt("/greet the team")
    await editor.prompt("/etc/hosts is what?")
    listed = editor.got("available_commands_update")[-1]["availableCommands"]
    assert "greet" in [command["name"] for command in listed]
    said = [turn.parts[0].text for turn in model.requests[-1].messages]
    assert said == ["Say hello to the team", "ok", "/etc/hosts is what?"]


async def test_another_clients_session_is_listed_and_replayed(editor, session, model, project):
    model.script = [["Writing.", Use("write", {"path": "a.txt", "content": "new\n"})], " Done."]
    await session.run("Make a file")
    listed = (await editor.call("session/list", cwd=str(project)))["sessions"]
    assert (listed[0]["sessionId"], listed[0]["title"]) == (session.id, "Make a file")
    await editor.call("session/load", sessionId=session.id, cwd=str(project), mcpServers=[])
    assert (editor.text("user_message"), editor.text()) == ("Make a file", "Writing. Done.")
    assert "+new" in editor.got("tool_call_update")[0]["content"][-1]["content"]["text"]


async def test_the_editors_mcp_server_serves_its_session_alone(editor, session, model, project):
    script = Path(__file__).parents[2] / "support" / "old_mcp_server.py"
    await editor.open(project, {"name": "own", "command": sys.executable, "args": [str(script)]})
    model.fallback = lambda request: " ".join(tool.name for tool in request.tools)
    with trio.fail_after(60):
        while "own_" not in editor.text():  # On a busy machine it may miss the first step.
            await editor.prompt()
    model.script = [Use("own_pid")]
    await editor.prompt()
    assert len(editor.asks) == 1
    assert editor.got("tool_call_update")[-1]["status"] == "completed"
    await session.run()
    assert "own_" not in (await session.logged(e.TextEnded))[0].text


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"not json", -32700),
        (b"[1]", -32600),
        (b'{"id": 1, "method": "session/dance"}', -32601),
        (b'{"id": 1, "method": "session/new", "params": {"cwd": 3}}', -32602),
        (b'{"id": 1, "method": "session/new", "params": {"cwd": "relative"}}', -32602),
        (b'{"id": 1, "method": "session/load", "params": {"sessionId": "ses_x"}}\r', -32002),
        (b'"' + b"x" * 2000 + b'"', -32602),
    ],
    ids=lambda value: str(value)[:50],
)
async def test_bad_input_gets_an_error_and_the_bridge_goes_on(editor, monkeypatch, line, code):
    monkeypatch.setattr(wire, "LINE_BYTES_MAX", 1000)
    await editor.stream.send_all(b"\n" + line + b"\n")
    assert (await editor.response())["error"]["code"] == code
    assert await editor.prompt() == {"stopReason": "end_turn"}
