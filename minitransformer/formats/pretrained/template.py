"""A chat model's template: a small program in Jinja, which turns a conversation into the text that it reads."""

import functools
import json
import re
from datetime import datetime
from typing import Any, NoReturn

from minitransformer.errors import UserError
from minitransformer.formats.pretrained.files import Files

TYPED = "\ud800"  # put inside a special token that a user has typed. No valid text holds it.


class Template:
    def __init__(self, name: str, source: str, tokens: dict[str, str], tokenizer: Any) -> None:
        self.name, self.source, self.tokens, self.tokenizer = name, source, tokens, tokenizer
        special = [x.content for x in tokenizer.theirs.get_added_tokens_decoder().values() if x.special]
        self.special = re.compile(f"({'|'.join(map(re.escape, sorted(special, key=len, reverse=True))) or '(?!)'})")

    @classmethod
    def of(cls, files: Files, tokenizer: Any) -> "Template | None":
        settings = files.json(name) if files.find(name := "tokenizer_config.json") else {}
        source = (
            path.read_text("utf-8") if (path := files.find("chat_template.jinja")) else settings.get("chat_template")
        )
        if isinstance(source, list):
            source = {x["name"]: x["template"] for x in source}.get("default")
        tokens = {k: x["content"] if isinstance(x, dict) else x for k, x in settings.items() if k.endswith("_token")}
        return cls(files.name, source, {k: x for k, x in tokens.items() if x}, tokenizer) if source else None

    def encode(self, messages: list[dict[str, str]]) -> tuple[list[int], list[bool]]:
        """The ids, and which of them the assistant wrote: each of its answers, and the token that ends it."""
        messages = [
            x | {"content": self.special.sub(lambda m: m[0][0] + TYPED + m[0][1:], x["content"])} for x in messages
        ]
        ids, ends = self._cut(text := self._render(messages))
        scored, text = [False] * len(ids), text.replace(TYPED, "")
        for turn in (i for i, x in enumerate(messages) if x["role"] == "assistant"):
            before, after = (self._render(messages[:n]).replace(TYPED, "") for n in (turn, turn + 1))
            answer = [i for i, end in enumerate(ends) if len(before) < end <= len(after)]
            last = max((i for i in answer if ids[i] == self.tokenizer.end), default=None)
            if last is None or not (after.startswith(before) and text.startswith(after)):
                raise UserError(
                    f"the chat template of {self.name} does not add an answer and its end token to a prompt"
                )
            scored[answer[0] : last + 1] = [True] * (last + 1 - answer[0])
        return ids, scored

    def _render(self, messages: list[dict[str, str]]) -> str:
        """If the assistant did not speak last, the text stops where it is about to."""
        try:
            is_open = messages[-1]["role"] != "assistant"
            return _compiled(self.source).render(self.tokens, messages=messages, add_generation_prompt=is_open)
        except Exception as error:  # it is someone else's program
            raise UserError(f"the chat template of {self.name} failed: {str(error)[:200]}") from error

    def _cut(self, text: str) -> tuple[list[int], list[int]]:
        """The ids, and where each token ends in the text."""
        ids, ends, done = [], [], 0
        for part in self.special.split(text) if TYPED in text else [text]:
            cutter = self.tokenizer.without_special if TYPED in part else self.tokenizer.theirs
            cut = cutter.encode(part := part.replace(TYPED, ""), add_special_tokens=False)
            ids += cut.ids
            ends += [done + end for _, end in cut.offsets]
            done += len(part)
        return ids, ends


@functools.cache
def _compiled(source: str) -> Any:
    """The sandbox lets a template reach nothing but what it is given here."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.globals.update(raise_exception=refuse, strftime_now=lambda form: datetime.now().strftime(form))
    jinja.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    source = re.sub(r"(\{%-?\s*)generation\b", r"\1if true", source)  # Transformers' own tag, which writes nothing
    return jinja.from_string(re.sub(r"(\{%-?\s*)endgeneration\b", r"\1endif", source))
