"""A sentence encoder on ONNX Runtime.

Texts run in batches of one length, so no time goes on padding and a text's vector does not depend
on its neighbours. The pool's threads each run whole batches.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl

from classwise.errors import InputError, missing_extra
from classwise.features.pretrained.files import weights
from classwise.features.text.ngrams import MAX_CHARACTERS
from classwise.runtime.progress import Progress, map_with_progress

MAX_TOKENS = 256

_TOKENS_PER_BATCH = 384
_TEXTS_PER_CHUNK = 4096


def _read_config(path: Path) -> dict:
    return json.loads(path.read_text("utf-8")) if path.is_file() else {}


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1; a row of zeros stays so."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


class SentenceEncoder:
    """Embeds a text by mean pooling, or by its class token if the model's config asks for that."""

    def __init__(self, folder: Path) -> None:
        try:
            import onnxruntime
            from tokenizers import Tokenizer
        except ImportError as error:
            raise missing_extra("text", "--embed") from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model = weights(folder, "text")
        try:
            config = _read_config(folder / "tokenizer_config.json")
            limit = config.get("model_max_length", MAX_TOKENS)
            pooling = _read_config(folder / "1_Pooling/config.json")
            self._cls_pooling = bool(pooling.get("pooling_mode_cls_token"))
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(int(min(limit, MAX_TOKENS)))
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
            self._inputs = [item.name for item in self._session.get_inputs()]
            self.width = self._run(np.zeros((1, 2), np.int64)).shape[1]
        except Exception as error:  # Neither library has a narrower class for a bad file.
            raise InputError(f"The encoder in {folder} cannot be run: {error}") from error

    def _run(self, tokens: np.ndarray) -> np.ndarray:
        known = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
        feed = {name: known.get(name, np.zeros_like(tokens)) for name in self._inputs}
        states = self._session.run(None, feed)[0]
        if states.ndim == 3:
            states = states[:, 0] if self._cls_pooling else states.mean(axis=1)
        return l2_normalize(states)

    def extract(self, column: pl.Series, progress: Progress | None) -> np.ndarray:
        texts = column.cast(pl.String).fill_null("").str.slice(0, MAX_CHARACTERS)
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
