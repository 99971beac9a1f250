"""A made-up text encoder of five words, which needs no download."""

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["?", "good", "bad", "dog", "cat"]
VECTORS = np.random.default_rng(0).normal(size=(5, 3)).astype("<f4")


def message(*fields):
    """Encode (number, value) pairs as a protocol buffer. Every number and length is under 128."""
    return b"".join(
        bytes([n << 3, v]) if isinstance(v, int) else bytes([n << 3 | 2, len(v)]) + v
        for n, v in fields
    )


def lookup_model():
    """Return an ONNX model that gives each token its row of VECTORS."""
    node = message((1, b"w"), (1, b"input_ids"), (2, b"y"), (4, b"Gather"))
    table = message((1, 5), (1, 3), (2, 1), (8, b"w"), (9, VECTORS.tobytes()))
    ends = [
        (field, message((1, name), (2, message((1, message((1, dtype)))))))
        for field, name, dtype in [(11, b"input_ids", 7), (12, b"y", 1)]
    ]
    # A graph may come in several pieces, which the reader merges.
    pieces = [(7, message(piece)) for piece in [(1, node), (2, b"g"), (5, table), *ends]]
    return message((1, 8), *pieces, (8, message((2, 13))))


def write_encoder(folder):
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    (folder / "onnx/model.onnx").write_bytes(lookup_model())
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    # With no line ends, no checkout can change its checksum.
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    return folder


def moods():
    return {"note": ["good dog", "good cat", "bad dog", "bad cat"] * 6, "mood": [*"ggbb"] * 6}
