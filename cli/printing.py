"""Running a flow, and printing what it gives."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from slideseek.tasks.progress import plain

# `schedule` sets this, so that a command is parsed as usual and then served instead of run.
flow_runner: ContextVar[Callable[[str, tuple[Any, ...], dict[str, Any]], None] | None] = ContextVar(
    "runner", default=None
)


def say(text: str) -> None:
    Console(highlight=False).print(plain(text), soft_wrap=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        table.add_column(plain(column), overflow="fold")
    for row in rows:
        table.add_row(*(plain("" if cell is None else cell) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=160)).print(table)


def run_flow(name: str, *arguments: Any, with_ray: bool = True, **options: Any) -> tuple[Any, str | None]:
    """Return the flow's outcome, and why it counts as failed if it does."""
    from slideseek import flows
    from slideseek.flows.services import services

    given = {key: value for key, value in options.items() if value is not None}
    if instead := flow_runner.get():
        instead(name, arguments, given)
    with services(with_ray=with_ray):
        from slideseek.flows.launch import FailedItemsError

        try:
            return getattr(flows, name)(*arguments, **given), None
        except FailedItemsError as error:
            return error.outcome, str(error)
