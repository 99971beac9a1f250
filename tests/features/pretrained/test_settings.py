"""Pooling, prompts, external weights and telemetry, with tiny made-up encoders and no network."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from fnmatch import fnmatch

import huggingface_hub
import numpy as np
import onnx
import polars as pl
import pytest
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper

from classwise.errors import InputError
from classwise.features.pretrained.embedding import fetch_embedding
from tests.made_up_encoder import VECTORS, lookup_model, write_encoder

TEXT, STATES = "bad cat dog", VECTORS[[2, 4, 3]]
POOLED = {
    "cls": STATES[0],
    "max": STATES.max(axis=0),
    "mean": STATES.sum(axis=0) / 3,
    "mean_sqrt_len_tokens": STATES.sum(axis=0) / 3**0.5,
    "weightedmean": (STATES[0] + 2 * STATES[1] + 3 * STATES[2]) / 6,
    "lasttoken": STATES[2],
}
POOLING, PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"


def encoder(folder, configs=None):
    write_encoder(folder)
    for name, config in (configs or {}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(config))
    return fetch_embedding(str(folder), ["text"])


def assert_embeds(embedding, vector, text=TEXT):
    reloaded = replace(embedding)  # Without the runner that training made.
    found = reloaded.extract(pl.Series([text]))[0]
    assert_allclose(found, vector / np.linalg.norm(vector), atol=1e-6)


@pytest.mark.parametrize(
    ("config", "modes"),
    [
        *(({"pooling_mode": mode}, [mode]) for mode in POOLED),
        ({"pooling_mode": ["mean", "cls"]}, ["mean", "cls"]),
        ({"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}, ["lasttoken"]),
        ({"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True}, ["max", "mean"]),
        ({"pooling_mode": "max", "pooling_mode_cls_token": True}, ["max"]),
    ],
)
def test_tokens_are_pooled_as_the_encoder_says(tmp_path, config, modes):
    assert_embeds(encoder(tmp_path, {POOLING: config}), np.hstack([POOLED[m] for m in modes]))


def test_an_unknown_pooling_is_refused(tmp_path):
    with pytest.raises(InputError, match="the pooling 'median' is none of cls, max"):
        encoder(tmp_path, {POOLING: {"pooling_mode": "median"}})


def test_the_pooling_length_and_case_come_from_the_list_of_modules(tmp_path):
    configs = {
        "modules.json": [{"path": "2_Pooling", "type": "sentence_transformers.models.Pooling"}],
        "2_Pooling/config.json": {"pooling_mode": "lasttoken"},
        "sentence_bert_config.json": {"max_seq_length": 2, "do_lower_case": True},
    }
    assert_embeds(encoder(tmp_path, configs), STATES[1], TEXT.upper())


@pytest.mark.parametrize(
    ("name", "configs", "prompt"),
    [
        ("e5-small-v2", {}, "query: "),
        ("multilingual-e5-large", {}, "query: "),
        ("copy", {"config.json": {"_name_or_path": "made-up/e5-base"}}, "query: "),
        ("copy", {PROMPTS: {"prompts": {"query": "query: ", "passage": "passage: "}}}, "query: "),
        ("copy", {PROMPTS: {"prompts": {"a": "x ", "b": "y "}, "default_prompt_name": "b"}}, "y "),
        ("copy", {PROMPTS: {"prompts": {"query": "x ", "Classification": "y "}}}, "y "),
        ("copy", {PROMPTS: {"prompts": {"query": "Search for: ", "document": ""}}}, ""),
        ("multilingual-e5-large-instruct", {}, ""),
        ("base5-small", {}, ""),
    ],
)
def test_which_prompt_texts_get(tmp_path, name, configs, prompt):
    assert encoder(tmp_path / name, configs).settings.prompt == prompt


def test_a_prompt_is_pooled_unless_the_encoder_says_not_and_survives_a_move(tmp_path):
    e5 = encoder(tmp_path / "e5-small")
    copy = shutil.copytree(tmp_path / "e5-small", tmp_path / "copy", copy_function=shutil.copy)
    moved = e5.moved(str(copy))
    assert_embeds(moved, 2 * VECTORS[0] + STATES.sum(axis=0))  # "query" and ":" are unknown words.
    config = {"pooling_mode": "weightedmean", "include_prompt": False}
    assert_embeds(encoder(tmp_path / "e5-base", {POOLING: config}), [3, 4, 5] @ STATES)


def test_a_model_that_records_no_settings_embeds_as_it_was_trained(tmp_path):
    embedding = encoder(tmp_path / "e5-small", {POOLING: {"pooling_mode": "max"}})
    assert_embeds(replace(embedding, settings=None), POOLED["mean"])


def test_positions_are_given_and_a_pooled_output_is_used(tmp_path):
    nodes = [
        helper.make_node("Gather", ["w", "input_ids"], ["token_embeddings"]),
        helper.make_node("Gather", ["w", "position_ids"], ["places"]),
        helper.make_node("ReduceMin", ["places"], ["sentence_embedding"], axes=[1], keepdims=0),
    ]
    inputs = [helper.make_tensor_value_info(n, 7, None) for n in ("input_ids", "position_ids")]
    outputs = [helper.make_tensor_value_info(node.output[0], 1, None) for node in nodes[::2]]
    graph = helper.make_graph(nodes, "g", inputs, outputs, [numpy_helper.from_array(VECTORS, "w")])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, write_encoder(tmp_path) / "onnx/model.onnx")
    assert_embeds(fetch_embedding(str(tmp_path), ["text"]), VECTORS[:3].min(axis=0))


def with_external_weights(folder, location):
    path = write_encoder(folder) / "onnx/model.onnx"
    model = onnx.load_from_string(lookup_model())
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return path.with_name(location)


@pytest.mark.parametrize("location", ["model.onnx_data", "model.onnx.data", "w[0]" + "x" * 130])
def test_external_weights_are_fetched_and_in_the_checksum(tmp_path, monkeypatch, location):
    remote, cache = tmp_path / "remote", tmp_path / "cache/commit"
    with_external_weights(remote, location)
    (remote / "onnx/model_fp16.onnx_data").write_text("not needed")

    def snapshot_download(name, revision, allow_patterns, local_files_only):
        (cache / "onnx").mkdir(parents=True, exist_ok=True)
        for file in () if local_files_only else remote.rglob("*"):
            name = file.relative_to(remote).as_posix()
            if any(fnmatch(name, pattern) for pattern in allow_patterns):
                shutil.copy(file, cache / name)
        return str(cache)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    # Without its runner, since Windows locks the weights that a session has mapped.
    embedding = replace(fetch_embedding("made-up/tiny", ["text"]))
    assert {path.name for path in (cache / "onnx").iterdir()} == {"model.onnx", location}
    assert_embeds(embedding, POOLED["mean"])
    (cache / "onnx" / location).write_bytes((-VECTORS).tobytes())
    with pytest.raises(InputError, match="not the one that this model was trained with"):
        assert_embeds(embedding, POOLED["mean"])
    (cache / "onnx" / location).unlink()
    with pytest.raises(InputError, match="which holds its weights"):
        assert_embeds(embedding, POOLED["mean"])
    assert_embeds(embedding.moved("made-up/tiny"), POOLED["mean"])


def test_weights_outside_the_folder_are_refused(tmp_path):
    model = with_external_weights(tmp_path, "weights.bin").with_name("model.onnx")
    model.write_bytes(model.read_bytes().replace(b"weights.bin", b"../../w.bin"))
    with pytest.raises(InputError, match="from outside its folder"):
        fetch_embedding(str(tmp_path), ["text"])


WATCHED = """
import os, sys
VARIABLES = {"onnxruntime": "ORT_DISABLE_TELEMETRY", "huggingface_hub": "HF_HUB_DISABLE_TELEMETRY"}

class Watcher:
    def find_spec(self, name, path, target=None):
        if name in VARIABLES:
            print(name, os.environ.get(VARIABLES[name]), flush=True)
            if VARIABLES[name] not in os.environ:
                os._exit(1)

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print(event, flush=True)
        os._exit(1)

sys.meta_path.insert(0, Watcher())
sys.addaudithook(watch)
import polars as pl
from dataclasses import replace
from classwise.errors import InputError
from classwise.features.pretrained.embedding import fetch_embedding

embedding = fetch_embedding(sys.argv[1], ["text"])
embedding.extract(pl.Series(["good dog"]))
try:
    replace(embedding, name="made-up/absent@" + "0" * 40).extract(pl.Series(["good dog"]))
except InputError as error:
    print("not on this machine" in str(error))
"""


def test_telemetry_is_off_before_each_import_and_predicting_opens_no_connection(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    command = [sys.executable, "-c", WATCHED, write_encoder(tmp_path)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.stdout.splitlines() == ["onnxruntime 1", "huggingface_hub 1", "True"], done.stderr


def test_telemetry_is_off_in_a_hub_library_that_was_already_imported(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: str(tmp_path))
    write_encoder(tmp_path)
    fetch_embedding("made-up/tiny", ["text"])
    assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
