import contextlib

import attrs
import pytest
from simulation.disk import Disk

from greenroom.actors.gateway.dispatch import perform
from greenroom.actors.gateway.handlers.caller import Caller
from greenroom.actors.kernel import open_kernel
from greenroom.actors.runtime import Runtime
from greenroom.protocol import codec
from greenroom.protocol.ids import Ids, wall_clock_ms


@attrs.define
class Machine:
    """Runs one kernel after another in this process, with real threads, on a disk that can fail.

    It stands in for a client, too.
    """

    home: object
    model: object
    disk: Disk
    kernel: object = None
    ahead_ms: int = 0

    @contextlib.asynccontextmanager
    async def running(self):
        runtime = Runtime(Ids(lambda: wall_clock_ms() + self.ahead_ms), vfs=self.disk.name)
        async with open_kernel(self.home, models=self.model, runtime=runtime) as self.kernel:
            yield
        self.disk.restore(self.home.database)

    def kill(self):
        self.disk.cut()

    def cut_power(self):
        self.disk.cut(power_loss=lambda: True)

    async def call(self, operation, params):
        result = await perform(Caller(self.kernel), operation, params)
        return result and codec.restore(codec.loads(codec.dumps(result)), operation.result)


@pytest.fixture
def machine(home, model):
    disk = Disk()
    yield Machine(home, model, disk)
    disk.unregister()
