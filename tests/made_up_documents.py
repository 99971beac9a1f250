"""Made-up texts, images and rows with several labels."""

import numpy as np
import polars as pl
from PIL import Image

MESSAGES = {
    "spam": "claim your free prize now win cash today urgent offer",
    "ham": "see you at lunch later mum is home soon thanks",
}
TOPICS = {
    "money": "bank raised rates loan shares",
    "sport": "team won match goal coach",
    "weather": "rain storm wind snow cloud",
}


def messages(n=80):
    random, labels = np.random.default_rng(0), ["spam", "ham"] * (n // 2)
    texts = [" ".join(random.choice(MESSAGES[label].split(), 8)) for label in labels]
    return pl.DataFrame({"message": texts, "label": labels})


def news(n=160):
    """Return texts with their topics, both as 0/1 columns and joined. Some have no topic."""
    random = np.random.default_rng(0)
    flags = (random.random((n, len(TOPICS))) < 0.4).astype(int)
    sets = [[topic for topic, flag in zip(TOPICS, row, strict=True) if flag] for row in flags]
    texts = []
    for topics in sets:
        words = [word for topic in topics for word in random.choice(TOPICS[topic].split(), 4)]
        words += [*random.choice(["the", "and", "its", "today", "again", "we", "saw"], 5)]
        texts.append(" ".join(random.permutation(words)))
    columns = {f"is_{topic}": column for topic, column in zip(TOPICS, flags.T, strict=True)}
    return pl.DataFrame({"text": texts, **columns, "topics": [";".join(s) for s in sets]})


def dogs(n=150):
    random = np.random.default_rng(0)
    weight, ear = random.uniform(3, 35, n).round(1), random.uniform(3, 18, n).round(1)
    breed = np.array(["husky", "terrier", "basset"])[np.digitize(ear, [8, 13])]
    size = np.where(weight > 20, "large", "small")
    return pl.DataFrame({"weight": weight, "ear": ear, "breed": breed, "size": size})


def picture(random, kind):
    """Return stripes or dots, and for any other kind, noise."""
    y, x = np.indices(random.integers(40, 60, 2)) / random.uniform(1.5, 2.5)
    waves = {"stripes": np.sin(x), "dots": np.sin(x) * np.sin(y)}
    wave = waves.get(kind, random.uniform(-1, 1, x.shape))
    return Image.fromarray((128 + 100 * wave).astype(np.uint8))


def write_photos(folder, kinds=("stripes", "dots")):
    random = np.random.default_rng(0)
    for kind in kinds:
        (folder / kind).mkdir(parents=True)
        for i in range(20):
            picture(random, kind).save(folder / kind / f"{i}.png")
    return folder
