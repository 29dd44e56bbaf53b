"""The `deltaspeech` command: argument parsing and terminal output."""

import io
import sys
from contextlib import nullcontext
from importlib import import_module

import click

from deltaspeech import __version__
from deltaspeech.cli.process import Interrupted, as_program
from deltaspeech.cli.remedies import naming_remedies
from deltaspeech.errors import InputError

# Each is a command of that name in a module of that name, which imports the library only when run.
COMMANDS = (
    "run",
    "compare",
    "train",
    "recognize",
    "score",
    "align",
    "generate",
    "features",
    "info",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)  # in the order of use, not of the alphabet


@click.group(
    cls=_Commands,
    commands=[getattr(import_module(f"{__name__}.{name}"), name) for name in COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, message="%(version)s", help="Print the version.")
def app() -> None:
    """Speech features, and HMMs beside models that know frames are not independent."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit: 0 when done, 2 for bad usage or input, 1 for anything else.

    Without `arguments`, the command is the process's own, and has the process to itself.
    """
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # Words that the terminal cannot show.
    try:
        with (
            naming_remedies(sys.argv[1:] if arguments is None else arguments),
            as_program() if arguments is None else nullcontext(),
        ):
            app(arguments, prog_name="deltaspeech")
    except InputError as error:
        _fail(str(error), 2)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        bad_path = FileNotFoundError | FileExistsError | NotADirectoryError | PermissionError
        _fail(f"{where}{error.strerror or error}", 2 if isinstance(error, bad_path) else 1)
    except MemoryError as error:
        _fail(str(error), 1)
    except Interrupted:
        _fail("interrupted; nothing is half-written, and the same command resumes", 1)


def _fail(message: str, status: int) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


def run_script(path: str) -> None:
    """Make ``python recipe.py ...`` do what ``deltaspeech run recipe.py ...`` does."""
    sys.argv[1:1] = "run", path
    main()
