"""The `classwise` command: one module a subcommand, and the only code that prints.

A command's module imports the library inside its function, so that `--help` loads only Typer.
"""

import errno
import io
import os
import stat
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from classwise.cli import evaluate, explain, export, inspect, monitor, predict, serve, train, warmup
from classwise.cli.help import Command, TrainCommand
from classwise.cli.signals import cleaning_up_on_termination
from classwise.errors import InputError
from classwise.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command(cls=TrainCommand)(train.train)
for command in (
    inspect.inspect,
    predict.predict,
    explain.explain,
    evaluate.evaluate,
    monitor.monitor,
    export.export,
    serve.serve,
    warmup.warmup,
):
    app.command(cls=Command)(command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"classwise {__version__}")
        raise typer.Exit


@app.callback()
def _classwise(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Compare every classical classifier on your data, and get a model, a report and reasons.

    \b
    Examples:
      classwise inspect loans.csv --target approved
      classwise train loans.csv --target approved
      classwise predict runs/loans-1 new.csv --out scored.xlsx
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, and exit: with 2 for a mistake in the input, and 130 after Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        # On Windows, Typer would expand a pattern of columns such as label_* to file names.
        with cleaning_up_on_termination():
            typer.main.get_command(app).main(arguments, "classwise", windows_expand_args=False)
    except InputError as error:
        _fail(str(error), 2)
    except OSError as error:
        if _is_closed_pipe_on_windows(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more at exit.
            sys.exit(1)
        where = f"{error.filename}: " if error.filename else ""
        _fail(f"{where}{error.strerror or error}. Check the path, its permissions and the disk.", 2)
    except MemoryError:
        _fail("There is not enough memory. Use fewer rows or columns, or --jobs 1.", 1)


def _is_closed_pipe_on_windows(error: OSError) -> bool:
    """Typer ends quietly when a reader such as `head` has left, but Windows calls that EINVAL."""
    is_write = os.name == "nt" and error.errno == errno.EINVAL and error.filename is None
    return is_write and stat.S_ISFIFO(os.fstat(1).st_mode)


def _fail(message: str, code: int) -> NoReturn:
    from classwise.cli.display import log

    log(f"Error: {message}", "red")
    sys.exit(code)
