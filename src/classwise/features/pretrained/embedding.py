"""The record of which pretrained encoder a model was trained with. It holds no weights."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from classwise.errors import InputError
from classwise.features.pretrained import files
from classwise.features.pretrained.backbone import Backbone
from classwise.features.pretrained.sentences import SentenceEncoder
from classwise.features.pretrained.settings import SETTINGS_FILES, TextSettings, read_settings
from classwise.runtime.progress import Progress
from classwise.runtime.records import record, require

_EXTRAS = {"text": "text", "image": "vision"}


@record("embedding")
class Embedding:
    """An encoder's folder or `repository@commit`, the extra that runs it, and its checksum.

    `data_files` hold weights beside an ONNX model, and count in the checksum. `settings` is None
    for images, and in a model of format 1.
    """

    kind: ClassVar[str] = "embedding"

    name: str
    extra: str
    checksum: str
    width: int
    data_files: tuple[str, ...] = ()
    settings: TextSettings | None = None

    @property
    def sections(self) -> tuple[tuple[int, float], ...]:
        return ((self.width, 1.0),)

    @property
    def column_kind(self) -> str:
        """The kind of column that the encoder reads."""
        return "text" if self.extra == "text" else "image"

    @cached_property
    def runner(self) -> Any:
        """The encoder itself, loaded at first use from the files on this machine."""
        folder = files.find(self.name, self.extra, files.patterns(self.extra, self.data_files))
        if (found := files.checksum(folder, self.extra, self.data_files)) != self.checksum:
            raise InputError(
                f"The encoder in {folder} is not the one that this model was trained with: its"
                f" checksum starts {found[:12]}, not {self.checksum[:12]}. Give the original with"
                " --embed, or train again."
            )
        runner = _load(folder, self.extra, self.settings)
        if runner.width != self.width:
            raise InputError(
                f"The encoder in {folder} gives {runner.width} numbers a row, and the model expects"
                f" {self.width}. Train again."
            )
        return runner

    def extract(self, column: pl.Series, progress: Progress | None = None) -> np.ndarray:
        """Return the embeddings of texts. Images go through `read_images`, with the `runner`."""
        return self.runner.extract(column, progress)

    def moved(self, name: str) -> "Embedding":
        """Return this encoder as found under another name or folder, downloading it if need be."""
        # The repository's bare name means the commit that training used, not its latest.
        name = self.name if name == self.name.partition("@")[0] else name
        folder = files.download(name, self.extra, files.patterns(self.extra, self.data_files))
        return replace(self, name=files.pinned_name(name, folder))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "runner"}

    def check(self) -> None:
        require(self.extra in tuple(_EXTRAS.values()), "an encoder of text or of images")
        require(isinstance(self.name, str) and isinstance(self.checksum, str), "an encoder's name")
        require(isinstance(self.width, int) and self.width > 0, "an embedding's width")
        require(isinstance(self.data_files, tuple), "a list of files")
        require(all(map(files.is_inside, self.data_files)), "weights in the encoder's folder")
        require(isinstance(self.settings, TextSettings | None), "a text encoder's settings")


def _load(folder: Path, extra: str, settings: TextSettings | None) -> Any:
    return SentenceEncoder(folder, settings) if extra == "text" else Backbone(folder)


def fetch_embedding(name: str, kinds: list[str]) -> Embedding:
    """Download an encoder if need be, and load it, for a table with these kinds of column."""
    wanted = [_EXTRAS[kind] for kind in _EXTRAS if kind in kinds]
    if not wanted:
        raise InputError(
            "--embed needs a column of texts or images, and none is in use. Leave it out, or mark"
            " a column with --kind COLUMN=text."
        )
    configs = (*files.CONFIG_FILES["text"], *files.CONFIG_FILES["vision"], *SETTINGS_FILES)
    folder = files.download(name, wanted[0], configs)
    extra, pinned = files.required_extra(folder, name), files.pinned_name(name, folder)
    if extra not in wanted:
        raise InputError(
            f"--embed {name!r} is a {extra} encoder, and no column in use is of that kind. Try"
            f" {'facebook/dinov2-small' if extra == 'text' else 'Xenova/all-MiniLM-L6-v2'}."
        )
    folder = files.download(pinned, extra, files.patterns(extra))
    settings = read_settings(folder, name) if extra == "text" else None
    if data_files := files.external_data(folder) if extra == "text" else ():
        files.download(pinned, extra, files.patterns(extra, data_files))
    checksum, runner = files.checksum(folder, extra, data_files), _load(folder, extra, settings)
    embedding = Embedding(pinned, extra, checksum, runner.width, data_files, settings)
    vars(embedding)["runner"] = runner
    return embedding
