"""Admission: a prompt is on disk before it is acknowledged, and a resend changes nothing."""

from ...protocol import events as e
from ...protocol.errors import ConflictError, InvalidRequestError
from ...protocol.values import Admitted
from ...store import queries
from . import mail
from .session import Session
from .slot import Slot


async def admit(session: Session, slot: Slot, sent: mail.Input) -> Admitted:
    kernel, journal = session.kernel, session.journal
    receipt = _earlier_receipt(session, sent)
    if not receipt and session.view.pending >= kernel.limits.pending_inputs:
        raise InvalidRequestError(
            f"The inbox is at its limit of {kernel.limits.pending_inputs} prompts "
            "(limits.pending_inputs). Let the session work, or withdraw some."
        )
    # The database cannot yet tell another session that this id is taken.
    kernel.admitting.add(sent.id)
    try:
        if not receipt or (sent.wake and session.view.pending):
            await slot.commit_revert()
        if not receipt and not slot.busy and not session.view.pending:
            session.client_env = None  # New work inherits nothing from work that is over.
        session.adopt_env(sent.env)
        if not receipt:
            journal.keep(sent.blobs)
            details = sent.digest, sent.format, session.client_env is not None
            admitted = e.PromptAdmitted(sent.id, sent.prompt, sent.delivery, *details)
            receipt = queries.receipt(journal.record(admitted))
        if sent.wake:
            slot.wake()
        await journal.flush()
    finally:
        kernel.admitting.discard(sent.id)
    return receipt


def _earlier_receipt(session: Session, sent: mail.Input) -> Admitted | None:
    store = session.kernel.store
    if earlier := store.peek(lambda db: queries.admission(db, sent.id)):
        receipt, digest = earlier
        if (receipt.session_id, receipt.delivery, digest) == (
            session.id,
            sent.delivery,
            sent.digest,
        ):
            return receipt
    elif not (
        sent.id in session.kernel.admitting
        or session.view.transcript.get(sent.id)
        or store.peek(lambda db: queries.is_message(db, sent.id))
    ):
        return None
    raise ConflictError(
        f"{sent.id} was already used for another prompt, delivery or session. Use a new id.",
        resource=sent.id,
    )


def withdraw(session: Session, message_id: str) -> None:
    if any(message_id in waiting for waiting in session.view.inbox.values()):
        session.journal.record(e.PromptCancelled(message_id))
        return
    earlier = session.kernel.store.peek(lambda db: queries.admission(db, message_id))
    if not earlier or earlier[0].session_id != session.id:
        raise queries.message_not_found(session.id, message_id)
    if earlier[0].cancelled_seq is None:
        complaint = f"The model has already seen {message_id}. Interrupt or steer it instead."
        raise ConflictError(complaint, resource=message_id)
