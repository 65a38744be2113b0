"""Writes SmolLM2's logits for a text, with a folder of adapters as PEFT loads it."""

import argparse
from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from zoo.members import MEMBERS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapters", type=Path)
    parser.add_argument("text")
    parser.add_argument("output", type=Path, help="a .npy file")
    arguments = parser.parse_args()
    member = MEMBERS["smollm2"]
    base = member.load(transformers.AutoModelForCausalLM).float()
    model = peft.PeftModel.from_pretrained(base, arguments.adapters)
    tokens = member.load(transformers.AutoTokenizer).encode(arguments.text)
    with torch.no_grad():
        np.save(arguments.output, model(torch.tensor([tokens])).logits.numpy())


if __name__ == "__main__":
    main()
