"""Runs the examples of the page on text and images, on made-up files."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.made_up_documents import dogs, messages, news, picture, write_photos

PAGE = Path(__file__).parents[2] / "docs" / "text-and-images.md"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    messages().write_csv("messages.csv")
    write_photos(Path("photos"))
    picture(np.random.default_rng(1), "stripes").save("new.png")
    stories = news()
    stories.drop("topics").write_csv("flags.csv")
    stories.select("text", "topics").write_csv("topics.csv")
    dogs().write_csv("dogs.csv")


@pytest.mark.parametrize("number", range(3))
def test_the_example_gives_the_answer_that_it_asserts(files, number):
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    assert len(examples) == 3
    exec(examples[number], {})
