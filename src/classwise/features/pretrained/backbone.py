"""An image backbone on Transformers. Pillow prepares the images, as the model's config says."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from classwise.errors import InputError, missing_extra
from classwise.features.images.decode import BACKGROUND, Source, open_image
from classwise.features.pretrained.sentences import l2_normalize
from classwise.features.pretrained.telemetry import disable_hub_telemetry
from classwise.messages import list_some

_DEFAULT_SIDE = 224
_UNUSED = re.compile("pooler|mask_token|num_batches_tracked")


def load_network(folder: Path) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function from float32 images (n, 3, side, side) to the last hidden states."""
    disable_hub_telemetry()
    try:
        import torch
        from transformers import AutoModel
    except ImportError as error:
        raise missing_extra("vision", "--embed with images") from error
    with _quiet():
        model, loading = AutoModel.from_pretrained(
            folder,
            local_files_only=True,
            trust_remote_code=False,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    # Transformers fills these at random, anew at each load. The unused ones affect no output.
    if absent := sorted(k for k in loading["missing_keys"] if not _UNUSED.search(k)):
        raise InputError(
            f"The encoder in {folder} has no weights for {list_some(absent, 2)}. Give one whose"
            " model.safetensors belongs to its config.json."
        )
    network = getattr(model, "vision_model", model).eval()

    def run(images: np.ndarray) -> np.ndarray:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # The pool's threads each run a batch.
        try:
            with torch.inference_mode():
                return network(pixel_values=torch.from_numpy(images)).last_hidden_state.numpy()
        finally:
            torch.set_num_threads(threads)

    return run


@contextmanager
def _quiet() -> Iterator[None]:
    """Suppress Transformers' progress bar, and its report on the unused classification head."""
    from transformers.utils import logging

    level, had_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if had_bar:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bar:
            logging.enable_progress_bar()


def _side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else min(filter(None, size.values()))


class Backbone:
    """Gives each image its class token, if any, and its mean-pooled state, each L2-normalized."""

    dtype = np.float32
    batch_size = 2

    def __init__(self, folder: Path) -> None:
        try:
            config = json.loads((folder / "preprocessor_config.json").read_text("utf-8"))
            size = _side(config.get("size", _DEFAULT_SIDE))
            self._side = _side(config.get("crop_size") or size)
            self._crop_share = min(1.0, config.get("crop_pct") or self._side / size)
            self._mean = np.array(config.get("image_mean", 0.0), np.float32)
            self._std = np.array(config.get("image_std", 1.0), np.float32)
            self._network = load_network(folder)
            self.width = self.features(self.pixels(None)[None]).shape[1]
        except InputError:
            raise
        except Exception as error:  # Transformers has no narrower class for a bad folder.
            raise InputError(f"The encoder in {folder} cannot be run: {error}") from error

    def pixels(self, source: Source | None) -> np.ndarray:
        """Return an image's centre crop, as the uint8 square that `features` takes a stack of."""
        from PIL.Image import Resampling

        if source is None:
            return np.full((self._side, self._side, 3), BACKGROUND, np.uint8)
        image = open_image(source, 2 * self._side).convert("RGB")
        x, y, half = image.width / 2, image.height / 2, self._crop_share * min(image.size) / 2
        box = (x - half, y - half, x + half, y + half)
        return np.asarray(image.resize((self._side, self._side), Resampling.BICUBIC, box))

    def features(self, images: np.ndarray) -> np.ndarray:
        scaled = (images / np.float32(255) - self._mean) / self._std
        states = self._network(np.ascontiguousarray(scaled.transpose(0, 3, 1, 2)))
        has_tokens = states.ndim == 3
        pooled = [states[:, 0], states[:, 1:].mean(1)] if has_tokens else [states.mean((2, 3))]
        return np.hstack([l2_normalize(vectors) for vectors in pooled])
