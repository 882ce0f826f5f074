"""A bound on the work of analysing one line, however it nests or misleads the parser."""

import attrs

# In units of about a microsecond. A character that is parsed or listed costs one.
WORK_MAX = 1_000_000
PER_SCRIPT, PER_NODE, PER_READ = 100, 40, 10


@attrs.define
class Budget:
    left: int = WORK_MAX

    def spend(self, work: int) -> None:
        self.left -= work
        if self.left < 0:
            raise OverflowError
