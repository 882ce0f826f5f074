"""Whole sessions through the daemon, the three adapters and the strict fakes."""

import base64
import contextlib
import itertools
import json
import os
import random
import time

import attrs
import pytest
import trio

from greenroom.actors.client.client import connect
from greenroom.actors.daemon import open_daemon
from greenroom.actors.providers import retry
from greenroom.protocol import events as e
from greenroom.protocol import messages as m
from greenroom.protocol import operations as ops
from greenroom.protocol.errors import ConflictError
from greenroom.protocol.values import Attachment, CacheTokens, ModelRef, Prompt, Tokens
from support.driver import Driver
from support.fake_models import each_protocol, extends
from support.fake_provider import (
    PROTOCOLS,
    Cut,
    Fail,
    Http,
    Search,
    Stop,
    Think,
    Use,
    open_fake_provider,
)
from support.pictures import opened, plain_image

SEEDS = range(int(os.environ.get("HISTORY_SEEDS", "3")))
PICTURE = Attachment(f"data:image/png;base64,{base64.b64encode(plain_image()).decode()}")
READ = Use("read", {"path": "a.txt"}, "fn_a")


@pytest.fixture
def open_session(home, project, monkeypatch):
    """Each use starts a daemon, and all of them serve the same session."""
    monkeypatch.setattr(retry, "FIRST_DELAY_S", 0.001)
    (project / "a.txt").write_text("Hello\n")
    ids = []

    @contextlib.asynccontextmanager
    async def open_session(fake, protocol="chat", **model):
        config = {
            "model": f"{protocol}/model",
            "providers": fake.providers(**model),
            "agents": {"brief": {"steps": 2, "system": "Be brief."}},
            "snapshots": False,
        }
        home.config_file.write_text(json.dumps(config))
        async with open_daemon(home, port=0), connect(home, start=False) as client:
            if not ids:
                ids.append((await Driver.create(client, project)).id)
                await Driver(client, ids[0]).allow_all()
            yield Driver(client, ids[0])

    return open_session


async def completes(session, text="go", **prompt):
    await session.call(ops.PROMPT, Prompt(text, **prompt))
    await session.wait()
    assert (await session.logged(e.RunEnded))[-1] == e.RunEnded("completed")


@each_protocol
async def test_a_turn_with_reasoning_calls_usage_and_cost(open_session, protocol):
    usage = Stop(tokens=Tokens(1_000, 100, 100, CacheTokens(2_000, 0)))
    script = [Think("Hm"), READ, READ, usage], [Think("So"), READ, usage], ["Done", usage]
    price = {"input": 10, "output": 50, "cache": {"read": 1, "write": 12}}
    async with open_fake_provider(*script) as fake, open_session(fake, protocol, cost=price) as s:
        await completes(s)
        assert await s.said() == ["go", "Done"]
        assert (await s.call(ops.GET)).cost == pytest.approx(3 * 0.022)
    last = fake.requests[-1].raw
    assert (last.count(b"Hello"), b'"Hm"' in last, fake.connections) == (3, True, 1)


@pytest.mark.parametrize("protocol", ["messages", "responses"])
async def test_a_call_that_the_provider_ran_is_recorded_and_replayed(open_session, protocol):
    async with (
        open_fake_provider([Think("Hm"), Search("news"), "Found"]) as fake,
        open_session(fake, protocol) as session,
    ):
        await completes(session)
        (call,) = (await session.messages(m.AssistantMessage))[0].calls
        await completes(session)
    assert (call.name, call.provider.executed, len(fake.requests)) == ("web_search", True, 2)
    assert json.dumps(call.state.result, separators=(",", ":")).encode() in fake.requests[1].raw


@each_protocol
async def test_a_cut_stream_is_retried_visibly_unless_a_tool_has_started(open_session, protocol):
    script = [Think("Lost"), "Lost", Cut()], [READ, Cut()], "Whole"
    async with open_fake_provider(*script) as fake, open_session(fake, protocol) as session:
        await completes(session)
        assert await session.said() == ["go", "Whole"]
        assert len(await session.logged(e.Retried)) == len(await session.logged(e.ToolCalled)) == 1
    first, again, onward = (request.raw for request in fake.requests)
    assert first == again
    assert (b"Hello" in onward, b"Lost" in onward) == (True, False)


@pytest.mark.parametrize("protocol", ["messages", "responses"])
async def test_refused_reasoning_is_left_out_from_then_on(open_session, protocol):
    script = [Think("Hm"), "One"], Http(400, "Invalid `signature` in `thinking` block")
    async with open_fake_provider(*script) as fake:
        async with open_session(fake, protocol) as session:
            await completes(session)
            await completes(session)
        async with open_session(fake, protocol) as session:
            await completes(session)
    assert [b'"Hm"' in request.raw for request in fake.requests] == [False, True, False, False]


@each_protocol
async def test_a_refused_image_becomes_a_note(open_session, protocol):
    async with (
        open_fake_provider(Http(400, "Could not process image")) as fake,
        open_session(fake, protocol) as session,
    ):
        await completes(session, files=(PICTURE,))
        await completes(session)
    assert [b"iVBOR" in request.raw for request in fake.requests] == [True, False, False]
    assert b"An image was here" in fake.requests[-1].raw


async def test_a_picture_added_after_a_refused_one_is_still_shown(open_session):
    async with (
        open_fake_provider(Http(400, "Could not process image")) as fake,
        open_session(fake) as session,
    ):
        await completes(session, files=(PICTURE,))
        await completes(session, files=(PICTURE,))
    assert fake.requests[-1].raw.count(b"iVBOR") == 1


async def test_a_huge_scan_is_shrunk_and_many_pictures_do_not_end_a_session(open_session, project):
    (project / "scan.png").write_bytes(plain_image((12_000, 10)))
    async with open_fake_provider() as fake, open_session(fake, "messages") as session:
        await completes(session, files=(Attachment("scan.png"),))
        source = fake.requests[0].history[0]["content"][0]["source"]
        assert opened(base64.b64decode(source["data"])).width == 2_000
        for _ in range(6):
            await completes(session, files=(PICTURE,) * 18)


@each_protocol
async def test_a_wrong_key_fails_the_run_at_once_and_is_stored_nowhere(open_session, protocol):
    async with open_fake_provider(key="another") as fake, open_session(fake, protocol) as session:
        await session.run()
        assert (await session.logged(e.RunEnded))[-1].error.type == "auth"
        assert "sk-fake" not in repr(await session.events())
    assert len(fake.requests) == 1


async def test_a_resume_that_got_no_reply_leaves_the_same_history_after_a_restart(open_session):
    async with open_fake_provider("One", Http(400)) as fake:
        async with open_session(fake) as session:
            await completes(session)
            await session.call(ops.RESUME)
            await session.wait()
        async with open_session(fake) as session:
            await completes(session)
    assert extends(fake.requests[2].raw, fake.requests[1].raw)


PARTS = [
    "Some text.",
    "\n\n",
    "\ud800",
    Think("A thought."),
    Think("Another."),
    Search("news"),
    READ,
    Use("read", {"path": "big.txt"}, "a.b:c"),
    Use("read", {"path": "picture.png"}, ""),
    Use("read", {"path": "empty.txt"}),
    Use("glob", {"pattern": "*"}),
    Use("no such/tool"),
    Use("read", '{"path": "cut'),
]
ENDINGS = [Cut(), Fail(), Stop("length"), Stop("content-filter"), Stop()]
FAILURES = [
    Http(503, "Scripted"),
    Http(400, "Scripted"),
    Http(400, "Scripted: bad image"),
    Http(400, "Scripted: bad signature"),
    Http(400, "Scripted: prompt is too long"),
]


@attrs.define
class Play:
    """A model and a user who both act at random. The user acts while a reply is held up."""

    dice: random.Random
    project: object
    held: tuple = attrs.Factory(lambda: trio.open_memory_channel(100))
    steps: list = attrs.Factory(list)
    """Each request of a step, with the time in milliseconds when it came."""

    def reply(self, request):
        dice = self.dice
        if "tools" in request.body:
            self.steps.append((time.time_ns() // 1_000_000, request))
            parts = dice.choices(PARTS[: dice.choice([6, None])], k=dice.randint(0, 4))
        else:
            parts = ["A summary."]
        if dice.random() < 0.1:
            return dice.choice(FAILURES)
        if dice.random() < 0.3:
            parts.insert(dice.randint(0, len(parts)), gate := trio.Event())
            self.held[0].send_nowait(gate)
        return parts + dice.sample(ENDINGS, dice.random() < 0.25 and "tools" in request.body)

    async def act(self, session):
        dice = self.dice
        with contextlib.suppress(ConflictError):  # Some of these need an idle session.
            match dice.randrange(9):
                case 0:
                    await session.send("Steer")
                case 1:
                    await session.call(ops.PROMPT, Prompt("Look", (PICTURE,)), delivery="queue")
                case 2 | 3:
                    await session.call(ops.INTERRUPT)
                case 4:
                    await session.call(
                        ops.SWITCH_MODEL, ModelRef("model", dice.choice([*PROTOCOLS]))
                    )
                case 5:
                    await session.call(ops.SWITCH_AGENT, dice.choice(["build", "plan", "brief"]))
                case 6:
                    await session.call(ops.COMPACT)
                case 7:
                    (self.project / "AGENTS.md").write_text(f"Rule {dice.random()}")
                case 8:
                    await session.call(ops.RESUME)

    async def turn(self, session):
        async def meddle():
            async for gate in self.held[1]:
                nursery.start_soon(self.act, session)
                try:
                    await trio.sleep(self.dice.choice([0, 0.005]))
                finally:
                    gate.set()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(meddle)
            await self.act(session)
            await session.run()
            nursery.cancel_scope.cancel()


@pytest.mark.parametrize("seed", SEEDS)
async def test_every_request_of_a_random_session_is_accepted_and_extends_its_epoch(
    open_session, project, seed
):
    (project / "big.txt").write_text("A line of some length, 𠮷.\n" * 500)
    (project / "empty.txt").touch()
    (project / "picture.png").write_bytes(plain_image())
    play, protocol = Play(random.Random(seed), project), [*PROTOCOLS][seed % 3]
    async with open_fake_provider(fallback=play.reply, window=20_000) as fake:
        for _ in range(2):  # A restart within an epoch must not change its bytes either.
            async with open_session(fake, protocol) as session:
                for _ in range(6):
                    await play.turn(session)
                await session.call(ops.INTERRUPT)
                events = await session.events()
    epochs = [event.timestamp for event in events if isinstance(event.body, e.EpochStarted)]
    pairs = [
        (earlier, later)
        for (start, earlier), (end, later) in itertools.pairwise(play.steps)
        if not any(start <= epoch <= end for epoch in epochs)
    ]
    assert pairs
    for earlier, later in pairs:
        assert extends(later.raw, earlier.raw)
    for event in events:
        if isinstance(event.body, e.RunEnded) and event.body.reason == "failed":
            assert "Scripted" in event.body.error.message
