"""How a text encoder is meant to be run, as Sentence Transformers saves that beside it.

The settings are read once, in training, and are kept in the model.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from classwise.errors import InputError
from classwise.runtime.records import record, require

MAX_TOKENS = 256
SETTINGS_FILES = (
    "modules.json",
    "*_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "config.json",
)


def _weighted_mean(states: np.ndarray, skipped: int) -> np.ndarray:
    """Weigh each token by its position, as SGPT does (Muennighoff, 2022)."""
    return np.average(states, axis=1, weights=skipped + 1 + np.arange(states.shape[1]))


# Each takes the states (n_texts, n_tokens, width), and how many tokens were skipped before them.
POOLING: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "cls": lambda states, _: states[:, 0],
    "max": lambda states, _: states.max(axis=1),
    "mean": lambda states, _: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states, _: states.sum(axis=1) / np.sqrt(states.shape[1]),
    "weightedmean": _weighted_mean,
    "lasttoken": lambda states, _: states[:, -1],
}
# Older releases save a flag for each mode, and join the vectors in this order.
_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
# E5 needs this prefix for classification, but says so only in its model card.
_E5_PREFIX = "query: "
_E5_NAME = re.compile(r"(?<![a-z0-9])e5[-_](?:small|base|large)(?!.*instruct)", re.IGNORECASE)
_E5_CARD = 'Use "query: " prefix if you want to use embeddings as features'


@record("embedding.text_settings")
class TextSettings:
    """How texts go into an encoder, and how its token states become one vector.

    Attributes
    ----------
    pooling : tuple of str
        Keys of `POOLING`, whose vectors are joined.
    prompt : str
        What is put before each text.
    include_prompt : bool
        Whether the prompt's tokens are pooled too.
    max_tokens : int
        A longer text is cut.
    lowercase : bool
        Whether texts are put in lower case, whatever the tokenizer does.
    """

    pooling: tuple[str, ...] = ("mean",)
    prompt: str = ""
    include_prompt: bool = True
    max_tokens: int = MAX_TOKENS
    lowercase: bool = False

    def check(self) -> None:
        require(self.pooling and all(mode in tuple(POOLING) for mode in self.pooling), "a pooling")
        require(isinstance(self.prompt, str), "a prompt")
        require(type(self.max_tokens) is int and 0 < self.max_tokens <= MAX_TOKENS, "a length")


def _read_json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8")) if path.is_file() else {}


def _token_limit(folder: Path) -> int:
    limit = _read_json(folder / "tokenizer_config.json").get("model_max_length")
    return int(min(limit or MAX_TOKENS, MAX_TOKENS))


def read_settings(folder: Path, name: str) -> TextSettings:
    """Return the settings of the encoder in a folder, which the user called `name`."""
    try:
        modules = _read_json(folder / "modules.json")
        paths = (module["path"] for module in modules if module["type"].endswith(".Pooling"))
        pooling = _read_json(folder / next(paths, "1_Pooling") / "config.json")
        transformer = _read_json(folder / "sentence_bert_config.json")
        return TextSettings(
            _pooling_modes(pooling),
            _prompt(folder, name),
            bool(pooling.get("include_prompt", True)),
            int(min(transformer.get("max_seq_length") or _token_limit(folder), MAX_TOKENS)),
            bool(transformer.get("do_lower_case")),
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The encoder in {folder} has unreadable settings: {error}") from error


def format_1_settings(folder: Path) -> TextSettings:
    """Return the settings that a model of format 1, which records none, was trained with."""
    is_cls = _read_json(folder / "1_Pooling/config.json").get(_FLAGS["cls"])
    return TextSettings(("cls" if is_cls else "mean",), max_tokens=_token_limit(folder))


def _pooling_modes(config: dict[str, Any]) -> tuple[str, ...]:
    flagged = [mode for mode, flag in _FLAGS.items() if config.get(flag)]
    named = config.get("pooling_mode") or flagged or "mean"
    modes = (named,) if isinstance(named, str) else tuple(named)
    if unknown := [mode for mode in modes if mode not in POOLING]:
        raise ValueError(f"the pooling {unknown[0]!r} is none of {', '.join(POOLING)}.")
    return modes


def _prompt(folder: Path, name: str) -> str:
    """Return the default prompt, else that for classification, else that of an E5 encoder."""
    config = _read_json(folder / "config_sentence_transformers.json")
    prompts = {key.lower(): text for key, text in (config.get("prompts") or {}).items()}
    if default := config.get("default_prompt_name"):
        return str(config["prompts"][default])
    if prompts.get("classification"):
        return str(prompts["classification"])
    # An encoder whose documents have a prompt too has never seen a text without one.
    if prompts.get("query") and (prompts.get("passage") or prompts.get("document")):
        return str(prompts["query"])
    return _E5_PREFIX if _is_e5(folder, name) else ""


def _is_e5(folder: Path, name: str) -> bool:
    origin = _read_json(folder / "config.json").get("_name_or_path") or ""
    names = (Path(text).name for text in (name.partition("@")[0], str(folder.resolve()), origin))
    card = folder / "README.md"
    is_in_card = card.is_file() and _E5_CARD.encode() in card.read_bytes()
    return is_in_card or any(map(_E5_NAME.search, names))
