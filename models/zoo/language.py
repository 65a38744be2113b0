"""Text models: classifiers, question answering and translation."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from stored_cases import Feed
from texts import PASSAGE, SENTENCES

from zoo.exports import TOKENS, export_call, export_decoder, write_labels
from zoo.members import Member

NEWS = "Ada Lovelace met Charles Babbage in London, and later wrote for the Royal Society."


def tokenized(tokenizer: Any, *batches: Any) -> list[Feed]:
    encodings = [tokenizer(batch, padding=True) for batch in batches]
    names = ("input_ids", "attention_mask")
    return [{name: np.array(each[name], np.int64) for name in names} for each in encodings]


def named_entities(member: Member, folder: Path) -> str:
    model = member.load(transformers.AutoModelForTokenClassification)
    feeds = tokenized(member.load(transformers.AutoTokenizer), [NEWS], SENTENCES)
    logits = export_call(model, feeds, [TOKENS, TOKENS], ["logits"], folder)[0]
    labels = write_labels(model, folder)
    return f"it finds {', '.join(sorted({labels[each] for each in logits[0].argmax(-1)} - {'O'}))}"


def sentiment(member: Member, folder: Path) -> str:
    model = member.load(transformers.AutoModelForSequenceClassification)
    review = "A warm, funny film that I would gladly see again."
    feeds = tokenized(member.load(transformers.AutoTokenizer), [review], SENTENCES)
    logits = export_call(model, feeds, [TOKENS, TOKENS], ["logits"], folder)[0]
    return f"a good review is {write_labels(model, folder)[logits.argmax()]}"


def answers(member: Member, folder: Path) -> str:
    model = member.load(transformers.AutoModelForQuestionAnswering)
    tokenizer = member.load(transformers.AutoTokenizer)
    pairs = [("Where is the cat?", SENTENCES[0]), ("Who met Babbage?", NEWS)]
    feeds = tokenized(tokenizer, [("What did the girl count?", PASSAGE)], pairs)
    starts = export_call(model, feeds, [TOKENS, TOKENS], ["start_logits", "end_logits"], folder)[0]
    answer = tokenizer.decode(feeds[0]["input_ids"][0, starts.argmax() :][:3])
    return f'the girl counted "{answer}"'


def translation_requests(tokenizer: Any) -> list[Feed]:
    """The decoder takes no mask, so the two that share a batch are of one length."""
    batches = ([SENTENCES[1]], ["The house is small.", "The water is cold."])
    return tokenized(
        tokenizer,
        *([f"translate English to German: {each}" for each in batch] for batch in batches),
    )


def t5_encoder(member: Member, folder: Path) -> str:
    encoder = member.load(transformers.T5ForConditionalGeneration).get_encoder()
    feeds = tokenized(member.load(transformers.AutoTokenizer), [f"summarize: {PASSAGE}"], SENTENCES)
    states = export_call(encoder, feeds, [TOKENS, TOKENS], ["last_hidden_state"], folder)
    return f"{states[0].shape[1]} embeddings of a passage"


def t5_decoder(member: Member, folder: Path) -> str:
    model = member.load(transformers.T5ForConditionalGeneration)
    tokenizer = member.load(transformers.AutoTokenizer)
    batches = [torch.from_numpy(feed["input_ids"]) for feed in translation_requests(tokenizer)]
    with torch.no_grad():
        states = [model.get_encoder()(batch).last_hidden_state for batch in batches]
        tokens = [model.generate(batch, max_new_tokens=40) for batch in batches]
    export_decoder(model, states, tokens, {0: "batch", 1: "source"}, folder)
    return f'it translates "{tokenizer.decode(tokens[1][0], skip_special_tokens=True)}"'
