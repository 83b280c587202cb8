"""A tree as a sentence to translate into, so that parsing is translation (Vinyals et al., 2015; section 6.3).

    the tree      (S (NP (DT The) (NN dog)) (VP (VBZ barks)))
    the source    The dog barks
    the target    The (S (NP (DT) dog (NN) barks )NP (VP (VBZ)

The paper's targets hold only brackets and tags, and its decoder must count its way along the source. That takes many
trees to learn. Here each word is written just before the brackets that lead up to it: first those that close, then
those that open, then its tag. So the decoder always knows where it is. The end of the sentence closes what is open.
"""

from collections.abc import Callable, Iterable

from minitransformer.data.dataset import Dataset
from minitransformer.data.text import Pair
from minitransformer.errors import UserError
from minitransformer.tasks.parsing.trees import Bracket, Tree

MAX_SYMBOLS = 5000


def linearise(tree: Tree) -> list[str]:
    opening, closing = tree.boundaries()
    sequence = []
    for i, (word, tag) in enumerate(zip(tree.words, tree.tags, strict=True)):
        closed = closing[i - 1] if i else []
        sequence += [word, *(f"){label}" for label in closed), *(f"({label}" for label in opening[i]), f"({tag})"]
    return sequence


def is_symbol(item: str) -> bool:
    return item.startswith(("(", ")"))  # no word holds a round bracket


def is_tag(item: str) -> bool:
    return item.startswith("(") and item.endswith(")")


def build_tree(words: list[str], symbols: Iterable[str]) -> Tree:
    """Undo `linearise`, given its words and its symbols apart."""
    tags: list[str] = []
    brackets: list[Bracket] = []
    stack = []  # the places of the open brackets
    for symbol in symbols:
        if is_tag(symbol):
            tags.append(symbol[1:-1])
        elif symbol.startswith("("):
            stack.append(len(brackets))
            brackets.append(Bracket(symbol[1:], len(tags), len(words)))  # to the end, unless it is closed sooner
        else:
            place = stack.pop()
            brackets[place] = brackets[place]._replace(end=len(tags))
    return Tree(words, tags, brackets)


def as_dataset(
    train: Callable[[], Iterable[Tree]], valid: Iterable[Tree] | None, test: Iterable[Tree] = (), test_name: str = ""
) -> Dataset:
    def pair(tree: Tree) -> Pair:
        return " ".join(tree.words), " ".join(linearise(tree))

    symbols: set[str] = set()
    for tree in train():
        symbols.update(filter(is_symbol, linearise(tree)), (f"){bracket.label}" for bracket in tree.brackets))
        if len(symbols) > MAX_SYMBOLS:
            raise UserError(f"the trees have over {MAX_SYMBOLS:,} kinds of tag and bracket; use coarser labels")
    if not symbols:
        raise UserError("--trees holds no tree with a word in it; check that it is the right file")
    return Dataset(
        train=lambda: map(pair, train()),
        valid=None if valid is None else [*map(pair, valid)],
        test=[(" ".join(tree.words), str(tree)) for tree in test] or None,
        test_name=test_name,
        symbols=sorted(symbols),
        unit="tree",
    )
