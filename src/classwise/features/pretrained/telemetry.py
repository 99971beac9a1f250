"""Switching off the telemetry that ONNX Runtime and the Hugging Face libraries have on by default.

Each reads its variable once, as it loads, so call these before importing it. A library that the
user's program has already imported is told through its own switch.
"""

import os
import sys
from types import ModuleType


def import_onnxruntime() -> ModuleType:
    """Return ONNX Runtime, with no uploader and no device identifier."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Its Windows tracing ignores the variable.
    return onnxruntime


def disable_hub_telemetry() -> None:
    """Stop the reports of `huggingface_hub`, of its Xet downloader and of Transformers."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if constants := sys.modules.get("huggingface_hub.constants"):
        vars(constants)["HF_HUB_DISABLE_TELEMETRY"] = True
