"""A model that makes up its replies, behind a provider as strict as Anthropic's."""

import orjson
import trio

from greenroom.actors.providers.encoder import Target
from greenroom.actors.providers.messages import MessagesEncoder
from greenroom.actors.providers.reply import Reply
from greenroom.protocol.model import Limit, ProviderError, Text, ToolUse
from greenroom.protocol.values import ModelRef, Tokens
from support import fake_messages
from support.fake_rules import Refused, digest

from .history import MARK, Mishap, SeenRequest
from .tools import FORBIDDEN, FREE, GUARDED

_TARGET = Target("model")
_FAILURES = (
    *[lambda: ProviderError("unavailable", "The stream was cut.", retryable=True)] * 4,
    lambda: ProviderError("rate_limit", "Slow down.", retryable=True, retry_after_s=20),
    lambda: ProviderError("quota", "Out of money."),
    lambda: ProviderError("context_overflow", "Too long."),
    lambda: ProviderError("invalid_request", "Bad signature.", refused="reasoning"),
    lambda: ProviderError("invalid_request", "Bad image.", refused="image"),
    Mishap,
)


class Model:
    """It is also its own catalogue, in which every name resolves to it."""

    ref = ModelRef("model", "simulated")

    def __init__(self, world, life):
        self._world, self._life = world, life
        self.limit = Limit(world.window, 500)

    async def resolve(self, *_):
        return self

    def cost(self, tokens):
        return tokens.total / 1e6

    async def stream(self, request, sink):
        world, life = self._world, self._life
        await trio.lowlevel.checkpoint()
        await life.unless_dead()
        mark, reply = world.new_mark(), Reply()
        world.note("model is asked", request.cache_key or "for a summary", mark)
        world.tally["model requests"] += 1
        body = self._receive(request, mark)
        life.learn_parents()
        with life.activity(request.cache_key) as activity:
            world.history.streams[mark] = activity
            for _ in self._write(reply, request, body, mark):
                if world.chance(0.5):
                    await sink(reply.drain())
                    await self._pause()
            await sink(reply.drain())

    async def _pause(self):
        world = self._world
        await trio.sleep(world.rng.choice((0, 0, 0.01, 0.5)))
        await self._life.unless_dead()
        if world.misbehaves() and world.chance(0.5):
            if world.chance(0.1):
                await trio.sleep(200)
            raise world.rng.choice(_FAILURES)()

    def _receive(self, request, mark):
        body = orjson.loads(MessagesEncoder.catch_up(_TARGET, request).body(request))
        try:
            fake_messages.check(body, {"anthropic-version"})
        except Refused as refusal:
            self._world.require(False, 6, f"the provider refuses {mark}: {refusal}")
        marks = MARK.findall(" ".join(_texts(request)))
        tools = [spec.name for spec in request.tools]
        sent = [request.system, tools, *(turn.parts for turn in request.messages)]
        self._world.history.requests[mark] = SeenRequest(marks, sent)
        return body

    def _write(self, reply, request, body, mark):
        """Build a reply, and yield at each point where the stream could pause or break."""
        world, rng = self._world, self._world.rng
        yield
        if request.tools and world.chance(0.2):
            thought, text = reply.start("reasoning"), f"thinking of {mark[1:]}"
            reply.add(thought, text)
            yield
            prefix, previous = fake_messages._check_signatures(body)
            thought.metadata = {"anthropic": {"signature": f"{digest(text)}.{prefix}.{previous}"}}
            reply.end(thought)
        text = reply.start("text")
        reply.add(text, "\n\n" if world.misbehaves() else f"{mark} says")
        yield
        reply.add(text, world.filler()[:300])
        reply.end(text)
        calls_tools = request.tools and not world.calm and world.chance(0.5)
        for number in range(rng.choice((1, 1, 2, 3)) if calls_tools else 0):
            name, arguments = self._choose_call(request)
            call = reply.start_call(f"call_{number}", name)  # Ids repeat from step to step.
            reply.add(call, orjson.dumps(arguments).decode()[: -1 if world.misbehaves() else None])
            yield
            reply.end(call)
            yield
        reply.finish("length" if world.misbehaves() else "stop", Tokens(len(request.messages), 5))

    def _choose_call(self, request):
        world, rng = self._world, self._world.rng
        mark, offered = world.new_mark(), [spec.name for spec in request.tools]
        match rng.choice(("work",) * 6 + ("lent", "lent", "task", "task", "question")):
            case "lent" if "lent" in offered:
                return "lent", {"mark": mark}
            case "task" if world.tally["subagents"] < 4:
                world.tally["subagents"] += 1
                task = {"agent": "general", "description": "errand", "prompt": mark}
                earlier = [
                    id for id, of in world.history.parents.items() if of == request.cache_key
                ]
                again = {"task_id": rng.choice(earlier)} if earlier and world.chance(0.5) else {}
                return "task", task | again
            case "question":
                return "question", {"questions": [{"question": "?", "header": "?", "options": []}]}
            case _:
                resource = rng.choice((FREE, FREE, FREE, FREE, FORBIDDEN, *GUARDED))
                return "work", {"mark": mark, "resource": resource}


def _texts(request):
    for turn in request.messages:
        for part in turn.parts:
            if isinstance(part, Text):
                yield part.text
            elif isinstance(part, ToolUse):
                yield str(part.input)
                yield from (item.text for item in part.result if isinstance(item, Text))
