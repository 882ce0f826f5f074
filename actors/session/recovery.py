"""Picking a session up after its daemon, or only its actor, has died."""

from typing import Literal

from ...protocol.state import SessionView
from ...store import queries
from .closing import after_crash, owes_an_answer
from .session import Session
from .slot import Slot

RECENT_MS = 10 * 60_000  # After longer, the user no longer expects the work to be going on.
RESTARTS_MAX = 3
NOTE = (
    "greenroom restarted while you were working. Calls that were under way were cut off and not "
    "run again, and background commands have ended. Check what took effect, then carry on."
)


def next_move(view: SessionView, down_ms: int) -> Literal["resume", "wake"] | None:
    """Decide for a session whose log still shows a run as open."""
    state = view.state
    assert state.run
    if state.info.parent_id or down_ms > RECENT_MS or state.crashes >= RESTARTS_MAX:
        return None  # A subagent's parent has been told that its call was cut off.
    # A run that had taken up nothing must not revive what the user interrupted before it.
    return "resume" if state.engaged and owes_an_answer(view) else "wake"


async def recover(session: Session, slot: Slot) -> None:
    """Close what is open and go on, in one commit."""
    kernel, view = session.kernel, session.view
    move = None
    if view.state.run:
        alive_ms = kernel.store.peek(lambda db: queries.last_alive(db, session.id))
        move = next_move(view, kernel.runtime.now_ms() - alive_ms)
    for closing in list(after_crash(view)):
        session.journal.record(closing)
    if move == "resume":
        session.tell_model(NOTE)
        slot.resume()
    elif move == "wake":
        slot.wake()
    await session.journal.flush()
