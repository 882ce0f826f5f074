"""Every path at its usual size and at ten times that. A row names its usual size.

Work that has to touch everything should take ten times as long, and the rest no longer at all.
"""

import base64

import trio

from greenroom.actors.client.client import connect
from greenroom.actors.providers.scripted import Use
from greenroom.protocol import codec
from greenroom.protocol.operations import OPERATIONS
from greenroom.protocol.rpc import read_params

from .compared import run_crowd
from .daemons import ANSWER, MODULE, NEW_LINE, OLD_LINE, Tally, file_name

USUAL = 10
"""A workload's `size`. It also gets ten times this, and from the test suite a tenth."""
COMMANDS = (
    *("sessions", "search totals", "usage", "status", "models", "show ID", "export ID"),
    *("export --json ID", "diff ID", "undo -y ID", "redo ID", "fork ID", "run -s ID Again"),
)


async def at_both_sizes(workload, daemon):
    for size in 1, USUAL, 10 * USUAL:  # The first round leaves nothing to be imported.
        daemon.laps.clear()
        await workload(daemon, size)
        if size >= USUAL:
            yield size, dict(daemon.laps)


def source(kilobytes):
    return (MODULE * kilobytes)[: kilobytes * 1000]


def _write_skills(project, count):
    for number in range(count):
        (folder := project / f".greenroom/skills/skill-{number}").mkdir(parents=True)
        (folder / "SKILL.md").write_text("---\ndescription: Checks totals\n---\nAdd them up.")


async def protocols(daemon, size):
    await daemon.enter_project(10)
    write = Use("write", {"path": "new.py", "content": source(10 * size)})
    for row, steps in {
        "50 steps": [[daemon.read(n % 10)] for n in range(5 * size)],
        "10,000 deltas": [[*["more "] * 1000 * size, daemon.read(0)]],
        "one delta of 400 kB": [[source(40 * size), daemon.read(0)]],
        "100 kB of streamed arguments": [[write]],
        "50 calls in a step": [
            [Use("read", {"path": file_name(0), "limit": 99 + n}) for n in range(5 * size)]
        ],
    }.items():
        await daemon.timed_turn(row, *steps, column=daemon.protocol)
    await daemon.timed_turn("a prompt of 400 kB", column=daemon.protocol, text=source(40 * size))


async def tool_calls(daemon, size):
    await daemon.enter_project(200 * size, git=True)
    (daemon.project / "big.py").write_text(f"{source(100 * size)}\nLAST = 1\n")
    _write_skills(daemon.project, size)
    await daemon.turn(await daemon.create(), [daemon.shell("true")], ["Done."])  # Takes those in.
    daemon.model.page = f"<h2>Totals</h2><p>{ANSWER}<b>{ANSWER}</b></p>".encode() * 18 * size
    patches = "".join(
        f"*** Update File: {file_name(n)}\n@@\n-{OLD_LINE}\n+{NEW_LINE}\n" for n in range(2 * size)
    )
    todo = {"content": "Check the totals", "status": "pending", "priority": "low"}
    everywhere = {"oldString": "rule_17", "newString": "rule_seventeen", "replaceAll": True}
    for row, call in {
        "read the end of 1 MB": Use("read", {"path": "big.py", "offset": 4000 * size}),
        "edit a line of 1 MB": Use(
            "edit", {"path": "big.py", "oldString": "LAST = 1", "newString": ""}
        ),
        "edit 600 places in 1 MB": Use("edit", {"path": "big.py", **everywhere}),
        "write 100 kB": Use("write", {"path": "new.py", "content": source(10 * size)}),
        "apply_patch to 20 files": Use(
            "apply_patch", {"patchText": f"*** Begin Patch\n{patches}*** End Patch"}
        ),
        "grep 2,000 files for one line": daemon.grep(7),
        "grep 2,000 files that all match": Use("grep", {"pattern": "order"}),
        "glob 2,000 files": Use("glob", {"pattern": "**/*.py"}),
        "bash prints 10 MB": daemon.shell(f"yes 'one more line' | head -c {size}000000"),
        "bash makes 200 files": daemon.shell(f"for n in $(seq {20 * size}); do echo $n > $n; done"),
        "bash runs 100 commands": daemon.shell("echo one more line\n" * 10 * size),
        "webfetch 100 kB": Use("webfetch", {"url": daemon.model.url}),
        "skill, one of 10": Use("skill", {"name": "skill-0"}),
        "todowrite 20 items": Use("todowrite", {"todos": [todo] * 2 * size}),
    }.items():
        await daemon.timed_turn(row, [call])
    commands = [daemon.shell(f"head -c {40_000 + n} big.py") for n in range(2 * size)]
    await daemon.timed_turn("20 commands in a step each print 40 kB", commands)
    jobs = [
        Use("bash", {"command": f"sleep {60 + n}", "background": True})
        for n in range(size // 10 or 1)
    ]
    session = await daemon.timed_turn(
        "start a job and list jobs", jobs, [Use("job", {"action": "list"})]
    )
    await daemon.link.call("session.delete", sessionID=session)
    errands = [
        Use("task", {"agent": "general", "description": "Look", "prompt": f"At {n}."})
        for n in range(size)
    ]
    session, answer = await daemon.create(), daemon.model.reply("Done.")
    replies = [daemon.model.reply(*errands), *[answer] * (size + 1)]
    async with daemon.lap("task, 10 subagents"):
        await daemon.play(session, replies, runs=size + 1)


async def load(daemon, size):
    await daemon.enter_project(10)
    sessions = [await daemon.create() for _ in range(4 * size)]
    async with daemon.lap("40 sessions × 5 steps"):
        await run_crowd(daemon, sessions)
    for over_http, column in (False, "WebSocket"), (True, "HTTP"):
        await _fan_out(daemon, 2 * size, over_http, column)
        link, session = await daemon.open_link(over_http, daemon.connections), await daemon.create()
        data = base64.b64encode(source(150 * size).encode()).decode()
        prompt = {"text": "Read this.", "files": [{"uri": f"data:text/plain;base64,{data}"}]}
        async with daemon.lap("admit an attachment of 1.5 MB", column):
            sent = await link.call("session.prompt", sessionID=session, prompt=prompt, resume=False)
        blob = sent["data"]["prompt"]["files"][0]["blob"]
        async with daemon.lap("fetch it back", column):
            await link.call("session.blob", sessionID=session, hash=blob)
    session = await daemon.create()
    async with daemon.lap("admit 200 steers"):
        await daemon.admit_many(session, 20 * size, "steer")
    await daemon.timed_turn("show the model 200 steers", session=session)
    async with daemon.lap("work through a queue of 50"):
        await daemon.converse(await daemon.create(), 5 * size)


async def _fan_out(daemon, count, over_http, column):
    session, followers = await daemon.create(), Tally(count)

    def see(event):
        if event["type"].endswith("run.ended"):
            followers.end_run()

    async with trio.open_nursery() as nursery:
        for _ in range(count):
            link = await daemon.open_link(over_http, nursery)
            await link.follow("session.events", see, sessionID=session, live=True)
        async with daemon.lap("20 subscribers follow 10 steps", column):
            await daemon.turn(session, *(["So,", daemon.read(n)] for n in range(9)), ["Done."])
            await followers.ended.wait()
        nursery.cancel_scope.cancel()


async def operations(daemon, size, commands=COMMANDS):
    """Usually with 2,000 files, 10 skills, 200 sessions, 100 steps and 100 waiting prompts."""
    await daemon.enter_project(200 * size)
    _write_skills(daemon.project, size)
    await daemon.fork_many(await daemon.create(), 20 * size)
    session, waiting = await daemon.create(), await daemon.create()
    await daemon.admit_many(waiting, 10 * size, "queue")
    steps = (["Next, the totals.", (daemon.read, daemon.edit)[n % 2](n)] for n in range(10 * size))
    await daemon.turn(session, *steps, ["Done."])
    await daemon.converse(session, 1)
    daemon.model.choose = lambda _: daemon.model.reply("Done.")
    http = await daemon.open_link(True, daemon.connections)
    async with connect(daemon.paths, start=False) as client:

        async def in_python(method, **params):
            operation = OPERATIONS[method]
            return await client.call(operation, read_params(operation, params))

        for column, call in (
            ("WebSocket", daemon.link.call),
            ("HTTP", http.call),
            ("Python", in_python),
        ):
            await _tour(daemon, _timed(daemon, call, column), session, waiting)
    for command in commands:
        async with daemon.lap(f"greenroom {command}", "command line"):
            await daemon.run_command(*command.replace("ID", session).split())
    daemon.model.choose = None


def _timed(daemon, call, column):
    async def timed_call(method, /, until_idle=False, **params):
        async with daemon.lap(method + " and its work" * until_idle, column):
            result = await call(method, **params)
            if until_idle:
                outcome = await daemon.link.call("session.wait", sessionID=params["sessionID"])
                assert outcome["data"]["reason"] == "completed", (method, outcome)
        return result if isinstance(result, dict | bytes) else codec.loads(codec.dumps(result))

    return timed_call


async def _tour(daemon, call, session, waiting):
    """Call the operations in an order that leaves both sessions as they were."""
    here, it = {"location": daemon.location}, {"sessionID": session}
    for method in "health.get", "daemon.inspect", "rpc.discover", "session.list", "session.active":
        await call(method)
    for thing in "agent", "model", "provider", "skill", "command", "reference", "mcp", "fs":
        await call(f"{thing}.list", **here)
    for thing in "permission.request", "permission.saved", "question.request":
        await call(f"{thing}.list", **here)
    for method in "location.get", "location.trust", "session.create":
        await call(method, **here)
    await call("provider.get", providerID="bench", **here)
    await call("fs.read", path=file_name(0), **here)
    await call("fs.find", query="module7", **here)
    await call("session.search", query="totals")
    for action in "get", "snapshot", "context", "history", "diff", "wait", "interrupt":
        await call(f"session.{action}", **it)
    for thing in "job", "permission", "question":
        await call(f"session.{thing}.list", **it)
    first = (await call("session.messages", order="asc", **it))["data"][0]["id"]
    await call("session.message", messageID=first, **it)
    await call("session.revert.stage", messageID=first, **it)
    await call("session.revert.clear", **it)
    await call("session.inbox.list", sessionID=waiting)
    sent = await call("session.prompt", sessionID=waiting, prompt={"text": "Later."}, resume=False)
    await call("session.inbox.cancel", sessionID=waiting, messageID=sent["data"]["id"])
    await _tour_fork(daemon, call, {"sessionID": (await call("session.fork", **it))["data"]["id"]})


async def _tour_fork(daemon, call, it):
    await daemon.link.call("session.wait", **it)  # Or the next would be charged with loading it.
    await call("session.rename", title="A fork", **it)
    await call("session.archive", **it)
    await call("session.move", location=daemon.location, **it)
    await call("session.switchAgent", agent="plan", **it)
    await call("session.switchModel", model={"providerID": "bench", "id": "model"}, **it)
    await call("session.skill", name="skill-0", **it)
    await call(
        "session.permission.set", rules=[{"action": "x", "resource": "*", "effect": "ask"}], **it
    )
    ask = (await call("session.permission.create", action="x", resources=["y"], **it))["data"]["id"]
    await call("session.permission.get", requestID=ask, **it)
    await call("session.permission.reply", requestID=ask, reply="once", **it)
    for action, params in {
        "shell": {"command": "true"},
        "resume": {},
        "command": {"command": "init"},
        "compact": {},
    }.items():
        await call(f"session.{action}", until_idle=True, **params, **it)
    first = (await daemon.link.call("session.messages", order="asc", **it))["data"][0]["id"]
    await daemon.link.call("session.revert.stage", messageID=first, files=False, **it)
    await call("session.revert.commit", **it)
    await call("session.delete", **it)


WORKLOADS = protocols, tool_calls, load, operations
