"""Runs the examples of the page on text and images, on made-up files."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

PAGE = Path(__file__).parents[2] / "docs" / "text-and-images.md"
WORDS = {
    "spam": "claim your free prize now win cash today urgent offer",
    "ham": "see you at lunch later mum is home soon thanks",
}


def picture(random, kind):
    y, x = np.indices(random.integers(40, 60, 2)) / random.uniform(1.5, 2.5)
    wave = np.sin(x) if kind == "stripes" else np.sin(x) * np.sin(y)
    return Image.fromarray((128 + 100 * wave).astype(np.uint8))


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, labels = np.random.default_rng(0), ["spam", "ham"] * 40
    messages = [" ".join(random.choice(WORDS[label].split(), 8)) for label in labels]
    pl.DataFrame({"message": messages, "label": labels}).write_csv("messages.csv")
    for kind in ("stripes", "dots"):
        Path("photos", kind).mkdir(parents=True)
        for i in range(20):
            picture(random, kind).save(f"photos/{kind}/{i}.png")
    picture(random, "stripes").save("new.png")


@pytest.mark.parametrize("number", range(2))
def test_the_example_gives_the_answer_that_it_asserts(files, number):
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    assert len(examples) == 2
    exec(examples[number], {})
