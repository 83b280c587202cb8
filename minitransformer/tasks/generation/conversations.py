"""Instruction tuning: conversations, of which the loss counts only the assistant's answers."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from minitransformer.console import streams
from minitransformer.console.streams import Say
from minitransformer.data.dataset import Dataset, Done, Survey
from minitransformer.data.tables import is_json, json_records
from minitransformer.data.text import Pair, TextPairs
from minitransformer.data.tokenizer import MAX_TRAINING_CHARACTERS, Tokenizer, smallest_vocabulary
from minitransformer.errors import UNDECODED, UserError, one_of, quoted
from minitransformer.layers.packing import START, Packed, Pairs
from minitransformer.tasks.generation.running_text import SAMPLE_PASSAGES

Messages = list[dict[str, str]]  # each has a "role" and a "content"
ROLES = ("system", "user", "assistant")


def checked(messages: Any, where: str, last: str) -> Messages:
    """The assistant speaks `last` in an example, and the user in a prompt."""
    for x in messages if isinstance(messages, list) and messages else [{}]:
        if not isinstance(x, dict) or x.get("role") not in ROLES:
            raise UserError(f'{where}: each message needs a "role": {one_of([*ROLES])}')
        if not isinstance(x.get("content"), str) or UNDECODED.search(x["content"]):
            raise UserError(f"{where}: what the {x['role']} says must be text, in quotes")
        if x.get("tool_calls") or x.get("weight", 1) != 1:
            raise UserError(f'{where}: a message has "tool_calls" or a "weight", which cannot be learned; take it out')
    if messages[0]["role"] == "assistant" or messages[-1]["role"] != last:
        fault = "the assistant must not speak first" if messages[-1]["role"] == last else f"the {last} must speak last"
        raise UserError(f"{where}: {fault}")
    return [{"role": x["role"], "content": x["content"].replace("\r\n", "\n")} for x in messages]


def read_conversations(paths: Iterable[Path], say: Say = streams.say) -> Iterator[Pair]:
    """Each as a pair: the messages before the last answer, in JSON; and that answer."""
    for path in paths:
        if not is_json(path):
            raise UserError(f"{path} must be JSON Lines, and end in .jsonl; give running text with --text")
        unread = set[str]()
        for place, record in json_records(path):
            keys = {"messages"} if isinstance(record, dict) and "messages" in record else {"prompt", "completion"}
            if not isinstance(record, dict) or not keys <= record.keys():
                raise UserError(f'{path}, {place}: each record needs "prompt" and "completion", or "messages"')
            turns = (("user", record.get("prompt")), ("assistant", record.get("completion")))
            pair = [y for role, x in turns for y in (x if isinstance(x, list) else [{"role": role, "content": x}])]
            *before, answer = checked(record.get("messages", pair), f"{path}, {place}", "assistant")
            unread |= record.keys() - keys
            yield json.dumps(before, ensure_ascii=False), answer["content"]
        if unread:
            say(f"The model is not shown these keys of {path.name}: {', '.join(map(quoted, sorted(unread)[:10]))}")


def messages_of(pair: Pair) -> Messages:
    return [*json.loads(pair[0]), {"role": "assistant", "content": pair[1]}]


def encode_messages(messages: Messages, tokenizer: Tokenizer) -> tuple[list[int], list[bool]]:
    """The ids that the model reads, and which of them the assistant wrote.

    A model without a chat template reads the turns end to end, with its end token after each answer.
    """
    if tokenizer.template:
        return tokenizer.template.encode(messages)
    ids = [START] if tokenizer.start == START else [*tokenizer.opening]
    scored = [False] * len(ids)
    for role, content in ((x["role"], x["content"]) for x in messages):
        ids = ids or [tokenizer.start] * (not content or role == "assistant")  # something must come first
        ids += tokenizer.encode_as_text(content + "\n\n" * (role == "system")) + [tokenizer.end] * (role == "assistant")
        scored += [role == "assistant"] * (len(ids) - len(scored))
    return ids, scored


@dataclass(frozen=True)
class Conversations(Dataset):
    def take_survey(self, say: Say) -> tuple[Survey, list[str]]:
        sample, size = list[str](), 0
        for content in (x["content"] for pair in self.train() for x in messages_of(pair)):
            size += len(content.encode())
            sample += [content[:MAX_TRAINING_CHARACTERS]] * (len(sample) < SAMPLE_PASSAGES)
        survey, symbols = super().take_survey(say)[0], ["\n"]
        tokens = size // 4 + 30 * survey.pairs  # a template adds some
        return replace(
            survey, tokens=tokens, symbols=symbols, smallest_vocabulary=smallest_vocabulary(sample, symbols)
        ), sample

    def encode(
        self, block: TextPairs, tokenizer: Tokenizer, max_length: int, ratio: float, threads: int | None
    ) -> Done:
        """A conversation's first token is only read. One that is too long cannot be cut without losing its answer."""
        encoded = (encode_messages(messages_of(pair), tokenizer) for pair in block)
        kept = [(ids, scored) for ids, scored in encoded if len(ids) - 1 <= max_length]
        scored, before = (
            np.array([x for _, each in kept for x in each[1:]], bool),
            np.array([ids[0] for ids, _ in kept]),
        )
        target = replace(Packed.of(ids[1:] for ids, _ in kept), scored=scored, before=before)
        dropped = {("Dropped", f"longer than --max-length {max_length}"): len(block) - len(kept)}
        return Pairs(Packed.of([] for _ in kept), target), dropped
