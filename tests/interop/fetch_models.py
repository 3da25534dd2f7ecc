"""Downloads the public models that the tests use into the folder that the argument names, unless they are there."""

import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": [
        "config.json",
        "model.safetensors",
        "tokenizer.json",
        "tokenizer_config.json",
        "vocab.txt",
    ],
    "distilbert/distilgpt2": ["config.json", "model.safetensors", "tokenizer.json"],
    "Xenova/all-MiniLM-L6-v2": ["onnx/model.onnx"],
}

for model, files in MODELS.items():
    folder = Path(sys.argv[1]) / model
    for file in files:
        if not (folder / file).exists():
            hf_hub_download(model, file, local_dir=folder)
