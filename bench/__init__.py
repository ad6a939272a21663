"""Benchmarks, and the real models and reference engine that the Python tests share with them."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The Hugging Face libraries read these when they are imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
