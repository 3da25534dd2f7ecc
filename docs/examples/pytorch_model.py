"""Runs a pretrained model on weights that devbuf loaded, and compares it with the ordinary loader.

Usage: pytorch_model.py FOLDER [SPEC], where FOLDER holds sentence-transformers/all-MiniLM-L6-v2.
"""

import sys
from pathlib import Path

import devbuf
import numpy as np
import torch
from safetensors.numpy import load_file
from transformers import AutoConfig, AutoModel, AutoTokenizer

SENTENCES = ["A cat sleeps on the sofa.", "The kitten is napping on a couch.", "Interest rates rose again."]


def main(folder: str, spec: str = "cpu") -> None:
    tensors = devbuf.load_file(folder, spec)
    state = {name: torch.from_dlpack(tensor) for name, tensor in tensors.items()}
    arrays = {name: np.from_dlpack(tensor) for name, tensor in tensors.items()}
    del tensors  # PyTorch and NumPy now hold the memory

    model = AutoModel.from_config(AutoConfig.from_pretrained(folder)).eval()
    # assign=True adopts the tensors instead of copying them. The file also has position_ids, which is no parameter.
    model.load_state_dict({name: state[name] for name in model.state_dict()}, assign=True)
    if any(parameter.data_ptr() != arrays[name].ctypes.data for name, parameter in model.named_parameters()):
        sys.exit("a parameter was copied")

    expected = load_file(Path(folder) / "model.safetensors")
    if arrays.keys() != expected.keys() or not all(np.array_equal(arrays[name], expected[name]) for name in expected):
        sys.exit("NumPy sees other weights than the safetensors package gives")

    inputs = AutoTokenizer.from_pretrained(folder)(SENTENCES, padding=True, return_tensors="pt")
    with torch.inference_mode():
        ours = model(**inputs).last_hidden_state
        ordinary = AutoModel.from_pretrained(folder)(**inputs).last_hidden_state
    if not torch.equal(ours, ordinary):
        sys.exit(f"the outputs differ by up to {(ours - ordinary).abs().max()}")
    print(f"{len(state)} tensors on {spec}, shared by PyTorch and NumPy; outputs identical to the ordinary loader's")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
