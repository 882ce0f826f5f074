"""The tools that speak to the user or to another agent: `question`, `todowrite` and `task`."""

import functools

import attrs

from ..protocol.values import Question, Todo
from .contract import Call, Result, Tool, ToolError, described, tool
from .permissions.policy import Access


@attrs.frozen
class Questions:
    questions: tuple[Question, ...]


@tool(Questions)
async def question(input: Questions, call: Call) -> Result:
    """Ask the user, when a choice is theirs to make. They may also type their own answer."""
    if not input.questions:
        raise ToolError("Give at least one question.")
    answers = await call.host.ask(input.questions)
    lines = (
        f"{asked.question}\nAnswer: {', '.join(answer) or '(none)'}"
        for asked, answer in zip(input.questions, answers, strict=True)
    )
    return Result("\n\n".join(lines), {"answers": answers})


@attrs.frozen
class Todos:
    todos: tuple[Todo, ...]


@tool(Todos)
async def todowrite(input: Todos, call: Call) -> Result:
    """Replace your task list, which the user sees. Use it for work of three or more steps."""
    call.host.set_todos(input.todos)
    left = sum(todo.status in ("pending", "in_progress") for todo in input.todos)
    todos = [attrs.asdict(todo) for todo in input.todos]
    return Result(f"{left} of {len(todos)} left to do.", {"todos": todos})


@attrs.frozen
class Task:
    agent: str
    prompt: str
    description: str = described("A few words")
    task_id: str | None = described("To continue an earlier task", None)


@functools.lru_cache(maxsize=16)  # The same agents give the same tool, and so the same epoch.
def task_tool(agents: tuple[tuple[str, str], ...]) -> Tool:
    """Make the `task` tool for these subagents, each a name and a description."""
    names = [name for name, _ in agents]

    async def task(input: Task, call: Call) -> Result:
        if input.agent not in names:
            raise ToolError(f"There is no subagent {input.agent!r}. Use: {', '.join(names)}.")
        await call.host.authorise(Access("task", (input.agent,), (input.agent,)))
        return await call.host.delegate(input.agent, input.description, input.prompt, input.task_id)

    task.__doc__ = (
        "Give work to a subagent, which sees only your prompt and returns a report. "
        "Several can run at once. Agents:\n" + "\n".join(f"{n}: {about}" for n, about in agents)
    )
    return tool(Task, authorises_itself=True)(task)
