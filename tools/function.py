"""An application's own function as a tool, for an embedded kernel or to lend to the daemon."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

import attrs
import trio

from ..protocol import codec
from ..protocol.codec import JsonObject, Section
from ..protocol.model import ToolSpec
from ..protocol.results import LentToolResult
from ..protocol.schema import schema_of
from ..protocol.text import well_formed
from .contract import Call, Result, Tool
from .permissions.policy import Access

P = ParamSpec("P")
R = TypeVar("R")


@attrs.frozen(eq=False)
class FunctionTool(Generic[P, R]):
    """Calling it still calls the function."""

    function: Callable[P, R]
    spec: ToolSpec
    _shape: type[Any]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    async def answer(self, arguments: JsonObject) -> LentToolResult:
        """Check a model's arguments, and call the function with them."""
        return LentToolResult(await self._text(self._decode(arguments)))

    def for_kernel(self) -> Tool:
        async def run(input: object, call: Call) -> Result:
            name = self.spec.name
            shown = {"input": codec.plain(input)}
            await call.host.authorise(Access("tool", (name,), (name,), shown))
            return Result(await self._text(input))

        return Tool(self.spec, "tool", run, self._decode, authorises_itself=True)

    def _decode(self, arguments: JsonObject) -> object:
        return codec.parse(arguments, self._shape)

    async def _text(self, input: object) -> str:
        function: Callable[..., Any] = self.function
        bound = partial(function, **attrs.asdict(input, recurse=False))
        if inspect.iscoroutinefunction(function):
            value = await bound()
        else:
            # A thread cannot be stopped, and an interrupt must not wait for it.
            value = await trio.to_thread.run_sync(bound, abandon_on_cancel=True)
        return well_formed(value) if isinstance(value, str) else codec.dumps(value).decode()


def tool(function: Callable[P, R]) -> FunctionTool[P, R]:
    """Make a tool of a typed function. The model gets its name, docstring and parameters.

    `Annotated[str, "A city"]` describes a parameter. A plain `def` runs in a thread. A result that
    is not a string goes to the model as JSON, and an exception as the call's failure.
    """
    name = function.__name__
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for parameter in inspect.signature(function).parameters.values():
        by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if not by_name or parameter.name not in hints:
            raise TypeError(
                f"Parameter {parameter.name!r} of the tool {name} needs a type annotation, "
                "and must be one that can be passed by name."
            )
        fields[parameter.name] = _field(parameter, hints[parameter.name])
    shape = attrs.make_class(name, fields, bases=(Section,), kw_only=True)
    spec = ToolSpec(name, inspect.getdoc(function) or "", schema_of(shape))
    return FunctionTool(function, spec, shape)


def _field(parameter: inspect.Parameter, hint: Any) -> Any:
    hint, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    description = " ".join(note for note in notes if isinstance(note, str))
    return attrs.field(
        type=hint,
        default=attrs.NOTHING if parameter.default is parameter.empty else parameter.default,
        metadata={"description": description} if description else {},
    )
