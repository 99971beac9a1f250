"""These tests use tiny made-up encoders, and download nothing."""

import io
import json
import pickle
import shutil
import sys

import huggingface_hub
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import classwise as cw
from classwise.errors import InputError
from classwise.features.pretrained import backbone
from tests.features.tables import encode, extracted
from tests.made_up_encoder import VECTORS, lookup_model, moods, write_encoder

TEXTS = ["good dog", "bad cat cat", "good dog", "zebra", "", None, "dog " * 999]


@pytest.fixture
def folder(tmp_path):
    return write_encoder(tmp_path / "tiny")


@pytest.fixture
def hub(monkeypatch, folder):
    """Stand in for the hub, which has one model. The list records the requests to the network."""
    requests = []
    (folder.parent / "main").write_text(folder.name)

    def snapshot_download(name, revision, allow_patterns, local_files_only):
        if not local_files_only:
            requests.append(allow_patterns)
        if name != "made-up/tiny" or not requests:
            raise FileNotFoundError("no such model")
        return str(folder.with_name(revision or (folder.parent / "main").read_text()))

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    return requests


def reloaded(extractor):
    return pickle.loads(pickle.dumps(extractor))


def unit(vector):
    return vector / np.linalg.norm(vector)


def test_a_text_is_the_mean_of_its_tokens_beside_its_n_grams(folder):
    extractor, table, frame = extracted(folder, note=TEXTS)
    assert [block.maker.kind for block in table.layout.blocks] == ["text", "embedding"]
    expected = [unit(VECTORS[ids].sum(axis=0)) for ids in ([1, 3], [2, 4, 4], [1, 3], [0], [3])]
    assert_allclose(table.blocks[1], np.insert(expected, [4, 4], 0, axis=0), atol=1e-5)
    assert_allclose(reloaded(extractor).extract(frame[1:2]).blocks[1], table.blocks[1][1:2])
    encoder, X = encode(table)
    encoder.check()
    assert X[:, -3:].toarray().var(axis=0).sum() == pytest.approx(1)


def test_an_encoder_that_asks_for_its_first_token_gets_it(folder):
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    assert_allclose(extracted(folder, note=TEXTS)[1].blocks[1][0], unit(VECTORS[1]), atol=1e-6)


def test_a_different_encoder_is_refused_and_a_moved_one_accepted(folder, tmp_path):
    extractor, table, frame = extracted(folder, note=TEXTS)
    shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy)
    altered = lookup_model().replace(VECTORS.tobytes(), (-VECTORS).tobytes())
    (folder / "onnx/model.onnx").write_bytes(altered)
    with pytest.raises(InputError, match="not the one that this model was trained with"):
        reloaded(extractor).extract(frame)
    moved = extractor.with_embedding(tmp_path / "copy")
    assert_allclose(moved.extract(frame).blocks[1], table.blocks[1])


def test_only_a_request_downloads_and_never_code(hub):
    extractor, table, frame = extracted("made-up/tiny", note=TEXTS)
    assert all(name.endswith((".json", ".onnx")) for names in hub for name in names)
    hub.clear()
    with pytest.raises(InputError, match="'made-up/tiny@tiny', which is not on this machine"):
        reloaded(extractor).extract(frame)
    assert not hub
    assert_allclose(
        extractor.with_embedding("made-up/tiny").extract(frame).blocks[1], table.blocks[1]
    )


def test_a_model_outlives_a_change_to_its_encoders_repository(hub, folder):
    extractor, table, frame = extracted("made-up/tiny", note=TEXTS)
    (write_encoder(folder.with_name("newer")) / "tokenizer_config.json").write_text("{}")
    (folder.parent / "main").write_text("newer")
    for one in (reloaded(extractor), extractor.with_embedding("made-up/tiny")):
        assert_allclose(one.extract(frame).blocks[1], table.blocks[1])


def test_each_mistake_gets_its_remedy(hub, folder, tmp_path):
    for embed, columns, words in [
        ("made-up/absent", {"note": TEXTS}, "neither a folder nor"),
        (tmp_path, {"note": TEXTS}, "not an encoder that --embed can run"),
        (tmp_path, {"image": [b""]}, "not an encoder that --embed can run"),
        (folder, {"size": [1.0]}, "needs a column of texts or images"),
        (folder, {"image": [b""]}, "is a text encoder"),
    ]:
        with pytest.raises(InputError, match=words):
            extracted(embed, **columns)
    (folder / "onnx/model.onnx").write_bytes(b"broken")
    with pytest.raises(InputError, match="cannot be run"):
        extracted(folder, note=TEXTS)


@pytest.fixture
def vision(tmp_path):
    settings = {"size": {"shortest_edge": 8}, "crop_size": {"height": 4, "width": 4}}
    settings |= {"image_mean": [0.5] * 3, "image_std": [0.5, 0.25, 0.5]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_bytes(b"made up")
    return tmp_path


def test_an_image_is_cropped_and_scaled_as_its_encoder_says(vision, monkeypatch):
    monkeypatch.setattr(backbone, "load_network", lambda folder: lambda images: images)
    image, file = Image.new("RGB", (160, 80), "blue"), io.BytesIO()
    image.paste("red", (40, 0, 120, 80))
    image.save(file, "PNG")
    _, table, _ = extracted(vision, image=[file.getvalue()] * 3)
    (block,) = table.blocks
    assert_allclose(block, [unit(np.array([1, -2, -1]))] * 3, atol=1e-6)


def test_a_transformer_gives_its_class_token_and_its_mean_patch(vision, monkeypatch):
    monkeypatch.setattr(backbone, "load_network", lambda folder: lambda images: VECTORS[None])
    expected = [*unit(VECTORS[0]), *unit(VECTORS[1:].sum(axis=0))]
    assert_allclose(extracted(vision, image=[None])[1].blocks[0], [expected], atol=1e-6)


def test_a_missing_extra_gives_its_install_command(folder, vision, monkeypatch):
    for module in ("onnxruntime", "torch"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"pip install .*\[text\]"):
        extracted(folder, note=TEXTS)
    with pytest.raises(InputError, match=r"pip install .*\[vision\]"):
        extracted(vision, image=[b""])


def test_a_saved_model_is_told_where_its_encoder_has_moved(folder, tmp_path):
    rows = moods()
    options = {"kind": {"note": "text"}, "keep": "note", "models": "logistic"}
    model, path = cw.train(rows, "mood", embed=folder, **options).model, tmp_path / "m.classwise"
    model.save(path)
    moved = folder.rename(tmp_path / "moved")
    assert_allclose(cw.load(path, embed=moved).predict_proba(rows), model.predict_proba(rows))
    cw.train(rows, "mood", **options).model.save(path)
    with pytest.raises(InputError, match="trained without --embed"):
        cw.load(path, embed=moved)
