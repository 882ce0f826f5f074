"""The official ACP client drives a real `greenroom acp` process."""

import asyncio
import os
import sys

import acp
import trio
from acp import schema

from greenroom import Use


class Editor:
    def __init__(self):
        self.updates, self.asked, self.is_working = [], [], asyncio.Event()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)
        if isinstance(update, schema.AgentMessageChunk) and update.content.text == "Working":
            self.is_working.set()

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call.title)
        option = next(option for option in options if option.kind == "allow_once")
        outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    def got(self, kind):
        return [update for update in self.updates if isinstance(update, kind)]


def text(words):
    return [schema.TextContentBlock(type="text", text=words)]


async def drive(home, project):
    editor, cwd = Editor(), str(project)
    command = sys.executable, "-m", "greenroom.bin.main", "acp"
    env = {**os.environ, "GREENROOM_HOME": str(home.data)}
    async with acp.spawn_agent_process(editor, *command, env=env) as (agent, process):
        assert (await agent.initialize(protocol_version=1)).agent_capabilities.load_session
        session = (await agent.new_session(cwd=cwd, mcp_servers=[])).session_id

        answer = await agent.prompt(session_id=session, prompt=text("Make it"))
        assert answer.stop_reason == "end_turn"
        assert editor.asked == ["bash echo hi > made"]

        prompt = agent.prompt(session_id=session, prompt=text("Go on"))
        turn = asyncio.create_task(prompt)
        await editor.is_working.wait()
        diff = editor.got(schema.ToolCallProgress)[-1].content[0]
        assert (diff.path, diff.old_text, diff.new_text) == (f"{cwd}/made", None, "hi\n")
        await agent.cancel(session_id=session)
        assert (await turn).stop_reason == "cancelled"

        editor.is_working.clear()
        await agent.load_session(cwd=cwd, session_id=session, mcp_servers=[])
        await editor.is_working.wait()
        assert [c.content.text for c in editor.got(schema.UserMessageChunk)] == ["Make it", "Go on"]

        process.stdin.close()
        assert await process.wait() == 0


async def test_a_tool_call_a_permission_a_cancel_and_a_load(daemon, home, project, model):
    model.script = [Use("bash", {"command": "echo hi > made"}), "Made.", ["Working", trio.Event()]]
    await trio.to_thread.run_sync(asyncio.run, asyncio.wait_for(drive(home, project), 60))
