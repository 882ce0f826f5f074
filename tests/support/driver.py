"""One session as a test sees it, through the public protocol alone."""

import attrs

from greenroom.protocol import events as e
from greenroom.protocol import messages as m
from greenroom.protocol import operations as ops
from greenroom.protocol import params as p
from greenroom.protocol.results import Data
from greenroom.protocol.values import LocationRef, Prompt, Rule


@attrs.define
class Driver:
    client: object
    id: str
    _seen: int = 0

    @classmethod
    async def create(cls, client, directory, **options):
        request = p.CreateSession(location=LocationRef(str(directory)), **options)
        return cls(client, (await client.call(ops.CREATE, request)).data.id)

    async def call(self, operation, *arguments, **options):
        """Perform an operation on this session, and unwrap its `data`."""
        params = operation.params(self.id, *arguments, **options)
        result = await self.client.call(operation, params)
        return result.data if isinstance(result, Data) else result

    async def send(self, text, **options):
        return await self.call(ops.PROMPT, Prompt(text), **options)

    async def wait(self):
        return await self.call(ops.WAIT)

    async def run(self, text="go", **options):
        """Send a prompt, and return the outcome once the session is idle."""
        await self.send(text, **options)
        return await self.wait()

    async def allow_all(self):
        await self.call(ops.PERMISSION_SET, (Rule("*", "*", "allow"),))

    async def until(self, kind):
        """Return the next durable event body of a kind, past those that this has returned."""
        async with self.client.follow(self.id, self._seen) as events:
            async for event in events:
                if isinstance(event.body, kind):
                    self._seen = event.seq
                    return event.body
        raise AssertionError("the stream ended")

    async def events(self):
        events, more = [], True
        while more:
            page = await self.call(ops.HISTORY, 100, len(events))
            events, more = [*events, *page.data], page.has_more
        return events

    async def logged(self, kind=e.Body):
        return [event.body for event in await self.events() if isinstance(event.body, kind)]

    async def messages(self, kind=object):
        found, page = [], await self.call(ops.MESSAGES, 200, "asc")
        while page.data:
            found += page.data
            page = await self.call(ops.MESSAGES, 200, cursor=page.cursor.next)
        return [message for message in found if isinstance(message, kind)]

    async def said(self):
        """Return the text of the prompts and the answers, in order."""
        spoken = await self.messages(m.UserMessage | m.AssistantMessage)
        return [message.text for message in spoken if message.text]
