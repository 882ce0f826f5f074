"""Permission requests, questions, and the rules that settle them."""

import contextlib
from typing import TypeVar

from ....protocol import events as e
from ....protocol import operations as ops
from ....protocol import params as p
from ....protocol.errors import ConflictError, GreenroomError
from ....protocol.results import Data, Located, Verdict
from ....protocol.values import SavedRule
from ....store import queries, settings
from ....tools.permissions.policy import Access
from ...session import mail
from ...session.asks import not_open
from ...session.rights import policy_of
from .caller import Caller, handles

A = TypeVar("A", e.PermissionAsked, e.QuestionAsked)


def _in_family(caller: Caller, session_id: str, kind: type[A]) -> tuple[A, ...]:
    events = caller.kernel.store.peek(lambda db: queries.family_ask_events(db, session_id))
    return tuple(event.body for event in events if isinstance(event.body, kind))


def _find(caller: Caller, request: p.OneAsk, kind: type[A]) -> A:
    for ask in _in_family(caller, request.session_id, kind):
        if ask.id == request.request_id:
            return ask
    raise not_open(request.request_id, is_permission=kind is e.PermissionAsked)


def _in_location(caller: Caller, request: p.InLocation, kind: type[A]) -> Located[tuple[A, ...]]:
    place = caller.place(request.location).info
    store = caller.kernel.store
    states = map(caller.state, store.peek(queries.asking))
    here = [state.info.id for state in states if state.info.location.directory == place.directory]
    events = store.peek(lambda db: queries.ask_events(db, here))
    return Located(place, tuple(event.body for event in events if isinstance(event.body, kind)))


async def _review_open_asks(caller: Caller) -> None:
    """New rules may cover what other calls, sessions and subagents are waiting for."""
    for session_id in caller.kernel.store.peek(queries.asking):
        with contextlib.suppress(GreenroomError):  # That ask just stays open.
            await caller.kernel.ask(session_id, mail.ReviewAsks())


@handles(ops.PERMISSIONS)
async def permissions(caller: Caller, request: p.InSession) -> Data[tuple[e.PermissionAsked, ...]]:
    return Data(_in_family(caller, request.session_id, e.PermissionAsked))


@handles(ops.PERMISSION)
async def permission(caller: Caller, request: p.OneAsk) -> Data[e.PermissionAsked]:
    return Data(_find(caller, request, e.PermissionAsked))


@handles(ops.ALL_PERMISSIONS)
async def all_permissions(
    caller: Caller, request: p.InLocation
) -> Located[tuple[e.PermissionAsked, ...]]:
    return _in_location(caller, request, e.PermissionAsked)


@handles(ops.PERMISSION_REPLY)
async def reply_to_permission(caller: Caller, request: p.ReplyPermission) -> None:
    ask = _find(caller, request, e.PermissionAsked)
    answer = e.PermissionReplied(ask.id, request.reply, request.message)
    await caller.kernel.ask(ask.session_id, mail.AnswerAsk(answer))
    if request.reply == "always":
        await _review_open_asks(caller)


@handles(ops.PERMISSION_SET)
async def set_rules(caller: Caller, request: p.SetRules) -> None:
    await caller.kernel.ask(request.session_id, mail.Amend(e.RulesSet(request.rules)))
    await _review_open_asks(caller)


@handles(ops.PERMISSION_CREATE)
async def check_permission(caller: Caller, request: p.CheckPermission) -> Data[Verdict]:
    kernel, state = caller.kernel, caller.state(request.session_id)
    setup = await caller.setup(state.info.location)
    policy = policy_of(kernel.store, setup, setup.agent(request.agent or state.info.agent), state)
    effect = policy.judge(Access(request.action, request.resources))
    id = request.id or kernel.runtime.ids.new("per")
    if kernel.store.peek(lambda db: queries.is_open_ask(db, id)):
        raise ConflictError(f"{id} is open already. Use a new id.", resource=id)
    if effect == "ask":
        details = request.action, request.resources, request.save, request.metadata, request.source
        ask = e.PermissionAsked(id, request.session_id, *details)
        await kernel.ask(request.session_id, mail.OpenAsk(ask))
    return Data(Verdict(id, effect))


@handles(ops.SAVED)
async def saved_rules(caller: Caller, request: p.ListSaved) -> Data[tuple[SavedRule, ...]]:
    project_id = request.project_id or caller.place(request.location).project_id
    return Data(caller.kernel.store.peek(lambda db: settings.saved_rules(db, project_id)))


@handles(ops.SAVED_REMOVE)
async def remove_saved_rule(caller: Caller, request: p.RemoveSaved) -> None:
    await caller.kernel.store.write(lambda db: settings.remove_rule(db, request.id))


@handles(ops.QUESTIONS)
async def questions(caller: Caller, request: p.InSession) -> Data[tuple[e.QuestionAsked, ...]]:
    return Data(_in_family(caller, request.session_id, e.QuestionAsked))


@handles(ops.ALL_QUESTIONS)
async def all_questions(
    caller: Caller, request: p.InLocation
) -> Located[tuple[e.QuestionAsked, ...]]:
    return _in_location(caller, request, e.QuestionAsked)


@handles(ops.QUESTION_REPLY)
async def reply_to_question(caller: Caller, request: p.ReplyQuestion) -> None:
    ask = _find(caller, request, e.QuestionAsked)
    answer = e.QuestionReplied(ask.id, request.answers)
    await caller.kernel.ask(ask.session_id, mail.AnswerAsk(answer))


@handles(ops.QUESTION_REJECT)
async def reject_question(caller: Caller, request: p.OneAsk) -> None:
    ask = _find(caller, request, e.QuestionAsked)
    await caller.kernel.ask(ask.session_id, mail.AnswerAsk(e.QuestionRejected(ask.id)))
