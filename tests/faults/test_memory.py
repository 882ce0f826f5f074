import gc

from greenroom.actors.providers.scripted import Use
from greenroom.actors.session.journal import Journal
from greenroom.protocol import operations as ops
from support.driver import Driver
from support.processes import eventually


async def test_a_session_that_ends_is_freed_without_a_collection(machine, project, model):
    """The daemon makes full collections rare, so a history in a cycle would stay for hours."""
    model.script = [Use("todowrite", {"todos": []}), "Done."]
    gc.disable()
    try:
        async with machine.running():
            session = await Driver.create(machine, project)
            await session.run()
            await session.call(ops.DELETE)
            await eventually(lambda: not list(machine.kernel.sessions))
            journals = (x for x in gc.get_objects() if type(x) is Journal)
            assert session.id not in [journal.session_id for journal in journals]
    finally:
        gc.enable()
