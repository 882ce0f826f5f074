"""The main screen. It draws the desk, at most once a frame, and passes on what the user does."""

import asyncio
import os
import time
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import OptionList

from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.errors import NotFoundError
from ...protocol.ids import wall_clock_ms
from .commands import settings
from .commands.table import COMMANDS, submit, suggest
from .desk import Desk
from .drawing import bars
from .drawing.blocks import Block
from .drawing.figures import short_path
from .drawing.pages import welcome
from .external import edit_outside
from .widgets.asks import Answered, AskPanel, panel_for
from .widgets.editor import Editor
from .widgets.scroller import Scroller

FRAME_S = 1 / 25
REST_MAX_S = 0.25
SPINNER_S = 0.1
SECOND_PRESS_S = 2
LINES_AROUND_AN_ASK = 5
"""The title, the status line, and a glimpse of the transcript."""


class MainScreen(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "Editor"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "interrupt"),
        Binding("shift+tab", "alternate", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("ctrl+home", "start"),
        Binding("ctrl+end", "end"),
        Binding("ctrl+c", "close_on_second_press"),
        Binding("ctrl+d", "app.quit"),
        *(Binding(c.key, f"command({c.name!r})", priority=True) for c in COMMANDS if c.key),
    ]

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self.transcript = Scroller(follows=True, id="transcript")
        self.editor = Editor(desk.memory, partial(suggest, desk), self._offer_to_panel)
        self.panel: AskPanel | None = None
        self._bars = {
            name: Scroller(id=name) for name in ("title", "todos", "activity", "inbox", "status")
        }
        self._asks = Vertical(id="asks")
        self._draft_set_aside = False
        self._drawn_session, self._drawn_running = desk.conversation.id, False
        self._stale = asyncio.Event()
        self._last_ctrl_c = -float("inf")
        desk.changed, desk.give_back = self._stale.set, self.editor.give_back

    def compose(self) -> ComposeResult:
        title, todos, activity, inbox, status = self._bars.values()
        yield from (title, self.transcript, activity, todos, inbox, self._asks)
        yield Vertical(self.editor.suggestions, self.editor, status, id="foot")

    def on_mount(self) -> None:
        self.set_interval(SPINNER_S, self._draw_activity)
        self.run_worker(self._keep_drawing)

    async def _keep_drawing(self) -> None:
        """However many events come, they cost one redraw a frame."""
        while True:
            self._stale.clear()
            due = time.monotonic() + FRAME_S
            await self._draw()
            await asyncio.sleep(FRAME_S)
            # A frame that ends late means a busy machine. Drawing fewer leaves room for the keys.
            await asyncio.sleep(min(3 * (time.monotonic() - due), REST_MAX_S))
            await self._stale.wait()

    async def _draw(self) -> None:
        conversation = self.desk.conversation
        view, pending = conversation.view, conversation.pending()
        running = bool(view and view.activity)
        self.transcript.show(self._transcript_blocks())
        if conversation.id != self._drawn_session:
            self.transcript.to_end()
        elif self._drawn_running and not running and not self.desk.app.app_focus:
            self.desk.app.bell()
        self._drawn_session, self._drawn_running = conversation.id, running
        await self._show_ask()
        directory = short_path(str(conversation.directory), Path.home())
        title, parent = (view.info.title, view.info.parent_id) if view else ("", None)
        todos = view.todos if view and not self.panel else ()
        self._bars["title"].show(bars.title_bar(title, directory, is_subagent=bool(parent)))
        self._bars["todos"].show(bars.todo_blocks(todos, whole=False))
        inbox = bars.inbox_blocks(pending, running, brief=bool(self.panel))
        self._bars["inbox"].show(inbox)
        if self.panel:
            taken = LINES_AROUND_AN_ASK + len(inbox) + self.editor.outer_size.height
            self.panel.fit(self.size.height - taken)
        self._bars["status"].show(bars.status_line(self._status()))
        self._draw_activity()
        self.editor.has_pending = any(item.admitted for item in pending)
        self._label_editor()

    def _label_editor(self) -> None:
        editor, panel, view = self.editor, self.panel, self.desk.conversation.view
        words = bool(panel and panel.wants_words)
        if words:
            editor.placeholder = "Enter answers · Esc goes back to the options"
        elif panel:
            editor.placeholder = "Answer above"
        elif view and view.activity:
            editor.placeholder = "Enter steers this run · Tab queues for afterwards"
        else:
            editor.placeholder = "Ask for anything"
        editor.border_title = panel.WORDS_WANTED if panel and words else ""
        waits = panel and not words and not self._panel_has_keys
        editor.border_subtitle = "shift+tab to answer" if waits else ""
        editor.set_class(self._panel_has_keys, "aside")
        editor.set_class(bool(panel), "short")
        if panel:
            panel.set_class(self._panel_has_keys, "in-hand")

    def _transcript_blocks(self) -> list[Block]:
        desk, conversation = self.desk, self.desk.conversation
        if view := conversation.view:
            blocks = desk.layout.blocks(view, conversation.subagents)
            conversation.follow_subagents(desk.layout.wanted)
            if view.older and not view.messages():  # An undo hides all that has been loaded.
                desk.spawn(conversation.load_older())
            if blocks or view.activity:
                return blocks
        elif conversation.opening:
            return []
        has_model = desk.offer.model(conversation.model, conversation.agent) is not None
        return welcome(desk.offer, has_model, short_path(str(desk.home.config_file), Path.home()))

    def _status(self) -> bars.Status:
        offer, conversation = self.desk.offer, self.desk.conversation
        view, others = conversation.view, self.desk.others()
        model = offer.model(conversation.model, conversation.agent)
        return bars.Status(
            agent=offer.agent(conversation.agent) or "",
            model=str(model or ("" if offer.models is None else "no model")),
            used=view.context_tokens() if view else 0,
            window=offer.window(model),
            cost=view.info.cost if view else 0,
            allows_work=conversation.allows_work,
            running=len(others),
            waiting=sum(state.waiting for state in others.values()),
        )

    def _draw_activity(self) -> None:
        view, connected = self.desk.conversation.view, self.desk.link.connected
        line = bars.activity_line(
            view.activity if view else None,
            wall_clock_ms(),
            connected=connected,
            more_below=self.transcript.more_below,
        )
        self._bars["activity"].show(line)
        self._bars["activity"].display = not (self.panel and connected)

    async def _show_ask(self) -> None:
        """Show the oldest open ask."""
        view = self.desk.conversation.view
        ask = next(iter(view.asks.values()), None) if view else None
        old = self.panel
        if ask == (old.ask if old else None):
            return
        self.panel = panel_for(ask, view.info) if ask and view else None
        self._draft_set_aside = False
        if old:
            await old.remove()
        if self.panel:
            self.desk.app.bell()
            await self._asks.mount(self.panel)

    @property
    def _panel_has_keys(self) -> bool:
        """An ask never takes the keyboard from a draft, unless the user sets that aside."""
        if not self.panel or self.panel.wants_words:
            return False
        return self._draft_set_aside or not self.editor.text

    def _offer_to_panel(self, event: events.Key) -> bool:
        if not (panel := self.panel):
            return False
        if self._panel_has_keys:
            if panel.press(event.key, event.character):
                return True
            self._draft_set_aside &= not event.is_printable
        elif panel.wants_words and event.key == "escape":
            self._draft_set_aside = True
            panel.want_words(False)
            return True
        elif panel.wants_words and event.key in ("enter", "tab"):
            if self.editor.text.strip():
                panel.want_words(False)
                panel.written(self.editor.take().strip())
            return True
        elif event.key == "enter":
            panel.disarm()  # This one sends the draft. A second must not approve.
        return False

    def on_resize(self) -> None:
        self._stale.set()

    def on_screen_resume(self) -> None:
        if self.panel:
            self.panel.disarm()

    def on_text_area_changed(self) -> None:
        if self.panel:
            self._stale.set()

    def on_ask_panel_changed(self) -> None:
        self._stale.set()

    def on_editor_submitted(self, event: Editor.Submitted) -> None:
        self.transcript.to_end()
        if event.text.strip():
            self.desk.spawn(submit(self.desk, event.text, event.delivery), typed=event.text)
        elif self.editor.has_pending and event.delivery == "steer":
            request = p.WithEnv(self.desk.conversation.id, env=dict(os.environ))
            self.desk.spawn(self.desk.link.call(ops.RESUME, request))

    def on_editor_wants_pending(self) -> None:
        if (view := self.desk.conversation.view) and view.inbox:
            self.desk.spawn(self.desk.pull_back(next(reversed(view.inbox.values()))))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.editor.accept_suggestion(event.option_index)

    def on_answered(self, event: Answered) -> None:
        self.desk.spawn(self._answer(event.reply))

    async def _answer(self, reply: p.OneAsk | None) -> None:
        link = self.desk.link
        try:
            match reply:
                case None:
                    await self.desk.conversation.allow_work(True)
                case p.ReplyPermission():
                    await link.call(ops.PERMISSION_REPLY, reply)
                case p.ReplyQuestion():
                    await link.call(ops.QUESTION_REPLY, reply)
                case _:
                    await link.call(ops.QUESTION_REJECT, reply)
        except NotFoundError:
            self.desk.tell("That request had been answered already.")

    def on_scroller_near_top(self) -> None:
        self.desk.spawn(self.desk.conversation.load_older())

    def on_scroller_clicked(self, event: Scroller.Clicked) -> None:
        self.desk.layout.folds = self.desk.layout.folds.flip(event.fold)
        self._stale.set()

    def on_text_selected(self) -> None:
        if text := self.get_selected_text():
            self.desk.app.copy_to_clipboard(text)
            self.desk.tell("Copied.")

    def action_command(self, name: str) -> None:
        self.desk.spawn(submit(self.desk, f"/{name}", "steer"))

    def action_interrupt(self) -> None:
        conversation = self.desk.conversation
        if conversation.view and conversation.view.activity:
            self.desk.spawn(self.desk.link.call(ops.INTERRUPT, p.InSession(conversation.id)))
        self.clear_selection()
        self.desk.app.clear_notifications()

    def action_alternate(self) -> None:
        if self.panel:
            self._draft_set_aside = not self._draft_set_aside
            self._label_editor()
        else:
            self.desk.spawn(settings.next_agent(self.desk))

    def action_page(self, pages: int) -> None:
        body = self.panel.body if self.panel else None
        returning = pages > 0 and self.transcript.more_below
        (body if body and body.can_move(pages) and not returning else self.transcript).page(pages)

    def action_start(self) -> None:
        async def load_all() -> None:
            conversation = self.desk.conversation
            while conversation.view and conversation.view.older:
                await conversation.load_older()
            self.transcript.show(self._transcript_blocks())
            self.transcript.to_start()

        self.desk.spawn(load_all())

    def action_end(self) -> None:
        self.transcript.to_end()

    def action_edit_outside(self) -> None:
        self.editor.put(edit_outside(self.desk.app, self.editor.text))

    def action_close_on_second_press(self) -> None:
        if time.monotonic() - self._last_ctrl_c < SECOND_PRESS_S:
            self.desk.app.exit()
        else:
            self._last_ctrl_c = time.monotonic()
            self.desk.tell("Ctrl+C again closes this, and the work goes on. Esc interrupts it.")
