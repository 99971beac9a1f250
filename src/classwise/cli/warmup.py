"""`classwise warmup`: compile every kernel now, for images and read-only installs."""

import os

from classwise.errors import InputError


def warmup() -> None:
    """Compile every kernel now, so that no later run waits.

    This takes a few minutes, once for each kind of processor. The kernels are kept in your cache
    folder, or in CLASSWISE_CACHE_DIR.

    \b
    Examples:
      classwise warmup
      CLASSWISE_CACHE_DIR=/opt/classwise classwise warmup
    """
    from classwise.cli import display
    from classwise.cli.progress import progress
    from classwise.runtime.cache import cache_folder
    from classwise.runtime.stopping import compile_seconds

    folder = cache_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} cannot be written. Set CLASSWISE_CACHE_DIR to another folder.")
    with progress("Starting") as report:
        from classwise.cli.exercises import exercises

        todo = exercises()
        for done, (name, exercise) in enumerate(todo.items()):
            report(f"Warming up {name}", done + 1, len(todo))
            exercise()
    display.show(f"The kernels are ready in {folder} ({compile_seconds():.0f} s of compiling).")
