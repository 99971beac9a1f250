"""Checks of a command's paths, made before its work starts."""

from pathlib import Path

from classwise.errors import InputError
from classwise.runtime.files import try_writing

_MODEL = "model.classwise"


def model_file(name: str) -> Path:
    path = Path(name).expanduser()
    return path / _MODEL if path.is_dir() else path


def _is_model(name: str) -> bool:
    file = model_file(name)
    return file.suffix == Path(_MODEL).suffix and file.is_file()


def check_order(model: str, data: str) -> None:
    """Refuse MODEL and DATA the wrong way round."""
    if _is_model(data) and not _is_model(model):
        raise InputError(
            f"{data} is a model, and stands where the data should. "
            f"Give the model first, and then the data: {data} {model}"
        )


def check_data(data: str) -> None:
    """Refuse a model file given to a command that takes only data."""
    if _is_model(data) and not Path(data).expanduser().is_dir():
        raise InputError(
            f"{data} is a model, and this command reads data. "
            "What training found is in the report.html and results.json of its run."
        )


def check_several(data: list[str]) -> None:
    """Refuse a bare word after the data, which is more likely a column than a file."""
    for name in data[1:]:
        if name == Path(name).stem and not Path(name).expanduser().exists():
            raise InputError(
                f"{name!r} is not a file. If it is the column of labels, put --target before it; "
                "join several columns with commas."
            )


def check_output(option: str, out: str, model: str, data: str, overwrite: bool) -> Path:
    """Return the path `out`, unless it cannot be written, is an input, or needs `overwrite`."""
    path, rows = Path(out).expanduser(), Path(data).expanduser()
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Give {option} the name of a file.")
    try:
        try_writing(path.parent)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror}). Give {option} a file in another folder."
        ) from error
    if not path.exists():
        return path
    same = any(source.exists() and source.samefile(path) for source in (model_file(model), rows))
    if same or rows.resolve() in path.resolve().parents:
        raise InputError(f"{path} is an input of this command. Give {option} another name.")
    if not overwrite and path.stat().st_size:
        raise InputError(f"{path} exists already. Give {option} another name, or add --overwrite.")
    return path
