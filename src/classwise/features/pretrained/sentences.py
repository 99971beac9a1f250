"""A sentence encoder on ONNX Runtime.

Texts run in batches of one length, so no time goes on padding and a text's vector does not depend
on its neighbours. The pool's threads each run whole batches.
"""

from pathlib import Path

import numpy as np
import polars as pl

from classwise.errors import InputError, missing_extra
from classwise.features.pretrained.files import weights
from classwise.features.pretrained.settings import POOLING, TextSettings, format_1_settings
from classwise.features.pretrained.telemetry import import_onnxruntime
from classwise.features.text.ngrams import MAX_CHARACTERS
from classwise.runtime.progress import Progress, map_with_progress

_POOLED = "sentence_embedding"  # An output that has been through the pooling and any dense layers.
_TOKENS_PER_BATCH = 384
_TEXTS_PER_CHUNK = 4096


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1; a row of zeros stays so."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


class SentenceEncoder:
    """Embeds texts as its settings say, or as in a model of format 1 if there are none."""

    def __init__(self, folder: Path, settings: TextSettings | None) -> None:
        try:
            onnxruntime = import_onnxruntime()
            from tokenizers import Tokenizer
        except ImportError as error:
            raise missing_extra("text", "--embed") from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model = weights(folder, "text")
        try:
            self._settings = settings or format_1_settings(folder)
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(self._settings.max_tokens)
            self._skipped = 0 if self._settings.include_prompt else self._count_prompt_tokens()
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
            self._inputs = [item.name for item in self._session.get_inputs()]
            self._gives_positions = settings is not None
            outputs = [item.name for item in self._session.get_outputs()]
            is_pooled = settings is not None and _POOLED in outputs and not self._skipped
            self._output = _POOLED if is_pooled else outputs[0]
            self.width = self._run(np.zeros((1, 2), np.int64)).shape[1]
        except Exception as error:  # Neither library has a narrower class for a bad file.
            raise InputError(f"The encoder in {folder} cannot be run: {error}") from error

    def _count_prompt_tokens(self) -> int:
        """Count the prompt's tokens, with any special one before them but not one after."""
        if not self._settings.prompt:
            return 0
        is_special = self._tokenizer.encode(self._settings.prompt).special_tokens_mask
        return len(is_special) - sum(is_special[-1:])

    def _run(self, tokens: np.ndarray) -> np.ndarray:
        known = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
        if self._gives_positions:
            known["position_ids"] = np.indices(tokens.shape, np.int64)[1]
        feed = {name: known.get(name, np.zeros_like(tokens)) for name in self._inputs}
        states = self._session.run([self._output], feed)[0].astype(np.float32, copy=False)
        if states.ndim == 3:
            skipped = min(self._skipped, states.shape[1] - 1)
            modes = self._settings.pooling
            states = np.hstack([POOLING[mode](states[:, skipped:], skipped) for mode in modes])
        return l2_normalize(states)

    def extract(self, column: pl.Series, progress: Progress | None) -> np.ndarray:
        texts = column.cast(pl.String).fill_null("").str.slice(0, MAX_CHARACTERS)
        if self._settings.prompt:
            texts = self._settings.prompt + texts
        if self._settings.lowercase:
            texts = texts.str.to_lowercase()
        rows_of: dict[tuple[int, ...], list[int]] = {}
        for start in range(0, len(texts), _TEXTS_PER_CHUNK):
            chunk = texts[start : start + _TEXTS_PER_CHUNK].to_list()
            for row, item in enumerate(self._tokenizer.encode_batch(chunk), start):
                rows_of.setdefault(tuple(item.ids), []).append(row)
        out = np.zeros((len(texts), self.width), np.float32)

        def fill(batch: list[tuple[int, ...]]) -> None:
            for tokens, vector in zip(batch, self._run(np.array(batch, np.int64)), strict=True):
                out[rows_of[tokens]] = vector

        map_with_progress(fill, _batches(list(rows_of)), "Embedding texts", progress)
        return out


def _batches(sequences: list[tuple[int, ...]]) -> list[list[tuple[int, ...]]]:
    """Group the sequences that have any tokens into batches of one length."""
    by_length: dict[int, list[tuple[int, ...]]] = {}
    for tokens in filter(None, sequences):
        by_length.setdefault(len(tokens), []).append(tokens)
    return [
        group[start : start + _TOKENS_PER_BATCH // length]
        for length, group in by_length.items()
        for start in range(0, len(group), _TOKENS_PER_BATCH // length)
    ]
