"""`classwise warmup`: compile every kernel now, for images and read-only installs."""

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
    from classwise.runtime.files import try_writing

    try:
        folder = cache_folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try_writing(folder)
    except OSError as error:
        raise InputError(
            f"The cache folder cannot be written ({error.strerror}: {error.filename}). "
            "Set CLASSWISE_CACHE_DIR to another folder."
        ) from error
    with progress("Starting") as report:
        from classwise.cli.warmup_jobs import warmup_jobs
        from classwise.runtime.compiling import compile_together

        jobs = list(warmup_jobs().values())
        compile_together(jobs, lambda done: report("Warming up", done, len(jobs)))
    display.show(f"The kernels are ready in {folder}.")
