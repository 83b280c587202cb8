"""What an op may ask the engine while it runs. Each thread has its own answers."""

import functools
import inspect
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from autograd.backend import Array

_recording: ContextVar[bool] = ContextVar("recording", default=True)

# While a backward runs: {position of each input that needs a gradient: its gradient buffer, or None}.
wanted_inputs: ContextVar[Mapping[int, Array | None] | None] = ContextVar("wanted_inputs", default=None)

# False where backward follows forward at once, as in a Trainer's step: no checksums are needed; see graph.Version.
watching: ContextVar[bool] = ContextVar("watching", default=True)

# While gradcheck looks for the op at fault: a list of (function, arguments, options) that every recorded op adds to.
trace: ContextVar[list[Any] | None] = ContextVar("trace", default=None)


@contextmanager
def set_to(variable: ContextVar[Any], value: object) -> Iterator[None]:
    """Give one of the variables above a value for the length of a `with` block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def recording(enabled: bool) -> AbstractContextManager[None]:
    """Switch the recording of the graph on or off inside a `with` block."""
    return set_to(_recording, enabled)


class no_grad:
    """Record no graph inside `with no_grad():`, or inside a function or generator decorated with `@no_grad()`."""

    def __enter__(self) -> None:
        self._token = _recording.set(False)

    def __exit__(self, *error: object) -> None:
        _recording.reset(self._token)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("@no_grad() cannot decorate an async function; write `with no_grad():` inside it")

        @functools.wraps(function)
        def unrecorded(*arguments: Any, **options: Any) -> Any:
            with no_grad():
                result = function(*arguments, **options)
            return _unrecorded_steps(result) if inspect.isgenerator(result) else result

        return unrecorded


def _unrecorded_steps(steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """A generator's body runs later, a step at a time. Between its steps, the caller's own code records as usual."""
    resume: Callable[[Any], Any] = steps.send
    given = None
    while True:
        try:
            with no_grad():
                value = resume(given)
        except StopIteration as stop:
            return stop.value
        try:
            resume, given = steps.send, (yield value)
        except BaseException as error:  # the caller threw it in, or closed the generator
            resume, given = steps.throw, error


def is_grad_enabled() -> bool:
    """False inside `no_grad`."""
    return _recording.get()


def needs_grad(position: int) -> bool:
    """Inside a backward: is this input's gradient wanted? If not, the backward may return None for it."""
    wanted = wanted_inputs.get()
    return wanted is None or position in wanted


def grad_buffer(position: int) -> Array | None:
    """Inside a backward: the array in which this input's gradient is being summed, if there is one.

    A backward that adds its gradient into the buffer returns None for that input.
    """
    wanted = wanted_inputs.get()
    return None if wanted is None else wanted.get(position)
