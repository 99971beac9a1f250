import io
import struct
import zlib

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from classwise.features.images.builtin import BuiltinFeatures
from classwise.features.images.decode import describe_unreadable, read_images
from tests.features.tables import encode, extracted, table_of

COLOUR = BuiltinFeatures(56, colour=True)
NOISE = np.random.default_rng(0).integers(256, size=(56, 56), dtype=np.uint8)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def stripes(random, upright):
    height, width = random.integers(40, 90, 2)
    wave = np.sin(np.linspace(0, random.uniform(15, 30), width) + random.uniform(0, 7))
    image = np.tile(128 + random.uniform(20, 120) * wave, (height, 1)).astype(np.uint8)
    return saved(image if upright else image.T)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16", "F"])
def test_every_mode_gives_the_same_picture(mode):
    deep = {"I;16": NOISE.astype(np.uint16) * 16, "F": NOISE / np.float32(255)}
    image = deep[mode] if mode in deep else Image.fromarray(NOISE).convert(mode)
    assert_array_equal(COLOUR.pixels(saved(image, "TIFF")), np.dstack([NOISE] * 3))


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_transparency_stays_visible(ink):
    image = np.dstack([np.full_like(NOISE, ink), (NOISE > 99) * np.uint8(255)])
    assert_array_equal(COLOUR.pixels(saved(image))[..., 0], np.where(NOISE > 99, ink, 128))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied(kind):
    upright = np.tril(np.full((56, 56), 200, np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6
    found = COLOUR.pixels(saved(np.rot90(upright), kind, exif=exif))[..., 0]
    assert np.abs(found - upright.astype(int)).mean() < 5


def test_size_and_colour_follow_the_training_images():
    small = table_of(image=[saved(np.dstack([NOISE[:20, :20]] * 3))])
    large = table_of(image=[saved(np.dstack([NOISE, NOISE.T, NOISE])), None])
    found = [vars(table.layout.blocks[0].maker) for table in (small, large)]
    assert found == [{"side": 28, "colour": False}, {"side": 56, "colour": True}]


def test_paths_and_bytes_agree_alone_and_together(tmp_path):
    images = [saved(NOISE), saved(np.dstack([NOISE, NOISE.T, NOISE])[:9]), saved(NOISE[:1, :1])]
    steps = []
    extractor, table, _ = extracted(image=images, progress=lambda *step: steps.append(step))
    assert steps[-1] == ("Reading images", 3, 3)
    for row, image in enumerate(images):
        (path := tmp_path / "猫.png").write_bytes(image)
        alone = extractor.extract(pl.DataFrame({"image": [str(path)]}))
        assert_array_equal(alone.blocks[0][0], table.blocks[0][row])


def claiming(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return saved(NOISE)[:12] + header + struct.pack(">I", zlib.crc32(header)) + saved(NOISE)[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_every_unusable_image_is_named(tmp_path):
    files = {
        "good.png": saved(NOISE),
        "cut.png": saved(NOISE)[:200],
        "notes.jpg": b"not an image",
        "large.png": claiming(10_000),
        "vast.png": claiming(100_000),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    paths = [str(tmp_path / name) for name in (*files, "absent.png")]
    _, reasons = read_images(COLOUR, pl.Series(paths))
    assert table_of(image=paths).unreadable == reasons
    assert list(reasons) == [1, 2, 3, 4, 5]
    for words in (
        "cut.png' cannot be read",
        "notes.jpg' is not a PNG",
        "large.png' has more",
        "vast.png' has more",
        "absent.png' cannot",
    ):
        assert words in describe_unreadable(reasons)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM"])
def test_a_damaged_image_is_read_or_named(kind):
    random, images = np.random.default_rng(0), []
    whole = np.frombuffer(saved(NOISE[:9, :9], kind), np.uint8)
    for _ in range(60):
        damaged = whole[: random.integers(8, 2 * len(whole))].copy()
        damaged[random.integers(len(damaged), size=2)] = random.integers(256, size=2)
        images.append(damaged.tobytes())
    _, reasons = read_images(COLOUR, pl.Series(images))
    assert reasons
    assert all(text.startswith(f"The image in row {row + 1} ") for row, text in reasons.items())


@pytest.fixture(scope="module")
def striped():
    random = np.random.default_rng(0)
    return table_of(image=[stripes(random, i % 2) for i in range(60)])


@pytest.mark.parametrize("settings", [{}, {"reduce": 5}, {"non_negative": True}])
def test_the_direction_of_stripes_is_learned_at_any_size_and_contrast(striped, settings):
    encoder, X = encode(striped.take(slice(20)), **settings)
    encoder.check()
    y, new = np.arange(60) % 2, encoder.transform(striped)
    assert new.dtype == np.float32 and (new.min() >= 0) == ("non_negative" in settings)
    assert LogisticRegression().fit(X, y[:20]).score(new, y) == 1


def test_components_are_the_principal_ones(striped):
    expected = PCA(3, svd_solver="full").fit_transform(encode(striped)[1])
    expected /= np.sqrt(expected.var(axis=0).mean())
    assert_allclose(np.abs(encode(striped, reduce=3)[1]), np.abs(expected), atol=0.01)
