"""Writes the code models' fixtures: tiny seeded T5s, and what `transformers` answers for them.

Usage: python scripts/t5_fixtures.py              writes trainer/code/tests/fixtures
       python scripts/t5_fixtures.py MODEL FOLDER writes the answers for any model, by name or path

It needs torch and transformers. The committed files came from transformers 5.27.1.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoTokenizer, RobertaTokenizer, T5Config, T5ForConditionalGeneration

FIXTURES = Path(__file__).resolve().parent.parent / "trainer/code/tests/fixtures"
# Of unlike lengths, and long enough for every bucket of distances.
SOURCES = ["translate English to German: " + "The house is small. " * 30, "int add(int a, int b)"]
TARGETS = ["return a + b;", "Das Haus ist klein. " * 30]


def write_answers(model: Any, tokenizer: Any, folder: Path, stride: int) -> None:
    """The logits before every `stride`th token of the targets, and the likeliest outputs."""
    sources, targets = (
        tokenizer(it, padding=True, return_tensors="pt") for it in (SOURCES, TARGETS)
    )
    with torch.no_grad():
        logits = model.eval()(**sources, labels=targets.input_ids).logits
        outputs = model.generate(**sources, max_new_tokens=12, do_sample=False, num_beams=1)
    folder.mkdir(parents=True, exist_ok=True)
    kept = logits[targets.attention_mask.bool()][::stride].contiguous()
    save_file({"logits": kept}, folder / "logits.safetensors")
    answers = {
        "sources": SOURCES,
        "targets": TARGETS,
        "tokens": tokenizer(SOURCES[1]).input_ids,
        "stride": stride,
        "outputs": outputs[:, 1:].tolist(),
    }
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")


def write_tiny(name: str, **changes: object) -> None:
    """With CodeT5's kind of vocabulary, in its files."""
    folder = FIXTURES / name
    folder.mkdir(parents=True, exist_ok=True)
    special = ["<pad>", "<s>", "</s>", "<unk>", "<mask>"]
    learner = ByteLevelBPETokenizer()
    learner.train_from_iterator(SOURCES + TARGETS, 280, special_tokens=special, show_progress=False)
    learner.save_model(str(folder))
    tokenizer = RobertaTokenizer.from_pretrained(folder)

    torch.manual_seed(0)
    sizes = {"d_model": 8, "d_kv": 3, "d_ff": 12, "num_heads": 2, "num_layers": 2}
    settings = {
        "vocab_size": 280,
        "eos_token_id": 2,
        "decoder_start_token_id": 0,
        **sizes,
        **changes,
    }
    (folder / "config.json").write_text(json.dumps({"model_type": "t5", **settings}) + "\n")
    model = T5ForConditionalGeneration(T5Config(**settings))
    if changes:
        model.lm_head.weight = torch.nn.Parameter(torch.zeros(280, 8))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    is_zip = name != "legacy"
    path = folder / "pytorch_model.bin"
    torch.save(model.state_dict(), path, _use_new_zipfile_serialization=is_zip)
    write_answers(model, tokenizer, folder, stride=29)


def main() -> None:
    if len(sys.argv) == 3:
        name, folder = sys.argv[1:]
        model = T5ForConditionalGeneration.from_pretrained(name)
        return write_answers(model, AutoTokenizer.from_pretrained(name), Path(folder), stride=1)
    write_tiny("codet5")
    write_tiny(
        "legacy", feed_forward_proj="gated-gelu", tie_word_embeddings=False, num_decoder_layers=1
    )


if __name__ == "__main__":
    main()
