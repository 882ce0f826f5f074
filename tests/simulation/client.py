"""A generated client. It sends requests side by side, reconnects, and checks what it hears."""

import contextlib
import math

import attrs
import trio

from support.invariants import kind_of

from .history import Activity, SentPrompt
from .link import Link, Refusal

ACTIONS = {
    "steer": 8,
    "queue": 8,
    "resend": 3,
    "withdraw": 2,
    "interrupt": 3,
    "resume": 1,
    "wait": 1,
    "compact": 2,
    "revert": 3,
    "skill": 1,
    "switch_agent": 1,
    "fork": 0.5,
    "delete": 0.5,
    "subscribe": 2,
    "answer_all": 3,
    "allow_all": 0.3,
    "lend": 2,
    "hang_up": 1,
    "go_deaf": 1,
}
"""Each method of Client that does one thing to a session, with its weight."""


@attrs.define
class Following:
    """`texts` holds the deltas of the parts that are streaming, once a live one has caught up."""

    session_id: str
    live: bool
    seq: int = -1
    texts: dict = attrs.Factory(dict)
    synced: bool = False


class Client:
    def __init__(self, world, name, sessions, nursery):
        self._world, self._history, self._rng = world, world.history, world.rng
        self._name, self._sessions, self._nursery = name, sessions, nursery
        self._read_s = self._rng.choice((0, 0, 0, 0.05))
        self._link, self._subscriptions = None, {}
        self.followings = []

    async def act(self, weights, count):
        for action in self._rng.choices(list(weights), list(weights.values()), k=count):
            await trio.sleep(self._rng.choice((0, 0, 0.001, 0.01, 0.3, 2)))
            await self._world.daemon()
            known = [*self._sessions * 4, *self._history.parents]
            self._in_background(getattr(self, action), self._rng.choice(known))

    def _in_background(self, action, *arguments):
        async def attempt():
            with contextlib.suppress(Refusal):
                await action(*arguments)

        self._nursery.start_soon(attempt)

    async def link(self):
        life = await self._world.daemon()
        if not (self._link and self._link.is_open):
            self._link = Link(self._world, life, self._name, self._read_s, self._on_message)
        return self._link

    async def call(self, method, session_id, **params):
        return await (await self.link()).call(method, sessionID=session_id, **params)

    async def insist(self, send):
        while True:
            try:
                return await send()
            except Refusal as refusal:
                if not refusal.is_transient:
                    raise
            await trio.sleep(self._rng.choice((0.1, 2)))

    async def create(self, id):
        async def send():
            location = {"directory": str(self._world.project)}
            await (await self.link()).call("session.create", id=id, location=location)

        await self.insist(send)
        self._sessions.append(id)

    # Prompts.

    async def steer(self, session_id, delivery="steer"):
        world, mark = self._world, self._world.new_mark()
        params = {"sessionID": session_id, "id": f"msg_{mark[1:]}", "delivery": delivery}
        params |= {"prompt": {"text": mark + world.filler()}, "resume": world.chance(0.9)}
        prompt = self._history.prompts[params["id"]] = SentPrompt(params, world.now_ms())
        self._history.woken_by_client.add(session_id)
        await (self.insist(lambda: self._send(prompt)) if world.chance(0.8) else self._send(prompt))

    async def queue(self, session_id):
        await self.steer(session_id, "queue")

    async def resend(self, session_id):
        """Send any client's prompt again, whether or not that one has its answer yet."""
        if prompt := self._recent_prompt():
            await self._send(prompt)

    async def _send(self, prompt):
        link = await self.link()
        id = link.post("session.prompt", prompt.params)
        prompt.places.append((link, id))
        try:
            receipt = (await link.answer_to(id, "session.prompt"))["data"]
        except Refusal as refusal:
            complaint = f"{prompt.params['id']} was taken for another prompt"
            self._world.require(refusal.tag != "ConflictError", 1, complaint)
            raise
        prompt.receipt = first = prompt.receipt or receipt
        is_same = all(first[key] == receipt[key] for key in ("admittedSeq", "timeCreated"))
        self._world.require(is_same, 1, f"{receipt['id']} has two different receipts")

    def _recent_prompt(self):
        return self._rng.choice([*self._history.prompts.values()][-4:] or [None])

    async def withdraw(self, _):
        if prompt := self._recent_prompt():
            prompt.withdrawal = prompt.withdrawal or "asked"
            params = prompt.params
            await self.call("session.inbox.cancel", params["sessionID"], messageID=params["id"])
            prompt.withdrawal = "acknowledged"

    # Runs.

    @contextlib.contextmanager
    def _stopping(self, session_id):
        try:
            yield
        finally:  # A request that is lost with its connection can still be in a mailbox.
            self._history.stops_ms[session_id].append(self._world.now_ms() + 10_000)

    async def interrupt(self, session_id):
        await self.link()
        under_way = [x for x in self._history.activities() if x[1].session_id == session_id]
        with self._stopping(session_id):
            await self.call("session.interrupt", session_id)
        alive = [mark for mark, activity in under_way if not activity.ended_ms]
        self._world.require(not alive, 7, f"{alive} outlived an interrupt of {session_id}")

    async def resume(self, session_id):
        self._history.woken_by_client.add(session_id)
        await self.call("session.resume", session_id)

    async def compact(self, session_id):
        self._history.woken_by_client.add(session_id)
        await self.call("session.compact", session_id)

    async def wait(self, session_id):
        await self.call("session.wait", session_id)

    # History.

    async def _some_message(self, session_id):
        page = await self.call("session.messages", session_id, limit=10)
        return self._rng.choice([message["id"] for message in page["data"]] or ["msg_none"])

    async def revert(self, session_id):
        if self._world.chance(0.5):
            await self.interrupt(session_id)
        id, inclusive = await self._some_message(session_id), self._world.chance(0.5)
        staging = {"messageID": id, "inclusive": inclusive}
        if self._world.chance(0.3):  # Somebody else's prompt comes in just then.
            self._in_background(self._prompt_from_elsewhere, session_id)
        await self.call("session.revert.stage", session_id, **staging)
        if verb := self._rng.choice(("commit", "clear", None)):
            await self.call(f"session.revert.{verb}", session_id)

    async def _prompt_from_elsewhere(self, session_id):
        await Client(self._world, "passer-by", self._sessions, self._nursery).steer(session_id)

    async def skill(self, session_id):
        await self.call("session.skill", session_id, name="tidy")

    async def switch_agent(self, session_id):
        await self.call(
            "session.switchAgent", session_id, agent=self._rng.choice(("build", "hasty"))
        )

    async def fork(self, session_id):
        last = await self._some_message(session_id)
        forked = await self.call("session.fork", session_id, messageID=last)
        self._sessions.append(forked["data"]["id"])

    async def delete(self, session_id):
        self._history.doomed.add(session_id)
        self._in_background(self._prompt_from_elsewhere, session_id)
        await self.call("session.delete", session_id)
        self._history.deleted.add(session_id)

    # Asks.

    async def answer_all(self, session_id):
        for kind in ("permission", "question"):
            for ask in (await self.call(f"session.{kind}.list", session_id))["data"]:
                await self._answer(session_id, ask)

    async def _answer(self, session_id, ask, delay_s=0):
        await trio.sleep(delay_s)
        request = {"requestID": ask["id"]}
        if not self._world.calm and self._world.chance(0.3):
            why = {"message": "Not that."} if self._world.chance(0.5) else {}
            with self._stopping(self._history.lineage(ask["sessionID"])[-1]):
                if "questions" in ask:
                    await self.call("session.question.reject", session_id, **request)
                else:
                    request |= {"reply": "reject", **why}
                    await self.call("session.permission.reply", session_id, **request)
        elif "questions" in ask:
            await self.call("session.question.reply", session_id, answers=[["yes"]], **request)
        else:
            reply = self._rng.choice(("once", "once", "once", "always"))
            self._history.approved.update(
                ask["save"] * (reply == "always"), ask["metadata"].values()
            )
            await self.call("session.permission.reply", session_id, reply=reply, **request)

    async def allow_all(self, session_id):
        self._history.approved.add("*")
        rules = [{"action": "*", "resource": "*", "effect": "allow"}]
        await self.call("session.permission.set", session_id, rules=rules)

    # The connection.

    async def hang_up(self, _):
        (await self.link()).close()

    async def go_deaf(self, session_id):
        """Open a connection that asks for everything and never reads."""
        link = Link(self._world, await self._world.daemon(), "deaf", math.inf, None)
        link.post("event.subscribe", {})
        for live in (False, True):
            link.post("session.events", {"sessionID": session_id, "live": live})
        for _ in range(self._rng.choice((0, 6))):
            link.post("session.history", {"sessionID": session_id})

    async def lend(self, session_id):
        schema = {"type": "object"}
        await self.call(
            "tool.register", session_id, name="lent", description="", inputSchema=schema
        )

    async def _run_lent(self, link, id):
        await trio.sleep(self._rng.choice((0, 0.3, 3)))
        link.send(id=id, result={"text": f"did {self._world.new_mark()}"})

    async def subscribe(self, session_id):
        """Follow a session for good, through every loss of the subscription."""
        following = Following(session_id, live=self._world.chance(0.6))
        self.followings.append(following)

        async def follow():
            link = await self.link()
            params = {"sessionID": session_id, "after": following.seq, "live": following.live}
            id = link.post("session.events", params)
            following.texts, following.synced = {}, False
            self._subscriptions[link, id] = following, link.expect_end(id)
            await link.answer_to(id, "session.events")
            await self._subscriptions[link, id][1].wait()

        try:
            await self.insist(follow)
        except Refusal as refusal:
            complaint = f"{session_id} refused a subscriber at {following.seq}: {refusal.tag}"
            self._world.require(self._history.is_doomed(session_id), 2, complaint)

    def _on_message(self, link, message):
        params = message["params"]
        if message["method"] == "events":
            following = self._subscriptions[link, params["subscription"]][0]
            for event in params["events"]:
                self._hear(following, event)
        elif message["method"] == "subscription.ended":
            self._world.tally["subscriptions ended"] += 1
            self._subscriptions[link, params["subscription"]][1].fail(
                Refusal(params["error"]["_tag"])
            )
        elif message["method"] == "tool.call":
            now_ms = self._world.now_ms()
            link.life.begin_tool(
                params["input"]["mark"], Activity(params["sessionID"], now_ms, now_ms)
            )
            self._in_background(self._run_lent, link, message["id"])

    def _hear(self, following, event):
        world, kind, data = self._world, kind_of(event), event["data"]
        if durable := event.get("durable"):
            place = following.session_id, durable["seq"]
            world.require(
                durable["seq"] == following.seq + 1, 2, f"{place} follows {following.seq}"
            )
            first = self._history.heard.setdefault(place, event["id"])
            world.require(first == event["id"], 2, f"{place} was two different events")
            following.seq = durable["seq"]
        part = data.get("assistantMessageID"), data.get("textID")
        match kind:
            case "session.synced":
                following.synced = True
            case "text.started" if following.synced:
                following.texts[part] = ""
            case "text.delta":
                following.texts[part] = following.texts.get(part, "") + data["delta"]
            case "text.ended" if following.synced:
                streamed = following.texts.pop(part, "")
                world.require(streamed == data["text"], 2, f"{part} was streamed as {streamed!r}")
            case "permission.v2.asked" | "question.v2.asked" if world.chance(0.6):
                delay_s = self._rng.choice((0, 0.01, 1))
                self._in_background(self._answer, following.session_id, data, delay_s)
