"""`classwise warmup`: compile every kernel now, for images and read-only installs."""

import os

from classwise.errors import InputError


def warmup() -> None:
    """Compile every kernel now, so that no later run waits.

    This takes about a minute, once for each kind of processor. The kernels are kept in your cache
    folder, or in CLASSWISE_CACHE_DIR.

    \b
    Examples:
      classwise warmup
      CLASSWISE_CACHE_DIR=/opt/classwise classwise warmup
    """
    from classwise.cli import display
    from classwise.cli.progress import progress
    from classwise.runtime.cache import cache_folder

    folder = cache_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} cannot be written. Set CLASSWISE_CACHE_DIR to another folder.")
    with progress("Starting") as report:
        from classwise.cli.exercises import exercises
        from classwise.runtime.compiling import compile_together

        jobs = list(exercises().values())
        compile_together(jobs, lambda done: report("Warming up", done, len(jobs)))
    display.show(f"The kernels are ready in {folder}.")
