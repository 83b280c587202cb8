"""The shape of the code base, as docs/architecture.md gives it."""

import ast
import graphlib

from minitransformer.tasks import TASKS
from tests.support import ROOT, python

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_bytes())
    for package in ("autograd", "minitransformer")
    for path in (ROOT / package).rglob("*.py")
}


def imports_of(module):
    for node in ast.walk(SOURCES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in SOURCES else node.module


def reachable_from(prefix):
    found = {module for module in SOURCES if module.startswith(prefix)}
    while new := {name for module in found & SOURCES.keys() for name in imports_of(module)} - found:
        found |= new
    return found


def test_imports_have_no_cycle():
    assert len(list(graphlib.TopologicalSorter({m: set(imports_of(m)) for m in SOURCES}).static_order())) > len(SOURCES)


FOLDERS = "layers variations decoding console files fast data tasks formats runs training pictures experiments cli"


def test_folders_import_one_way():
    """Each may import only those before it, whether directly or through the files that stand beside the folders."""
    order = [f"minitransformer.{name}" for name in FOLDERS.split()]
    assert {path.parent.name for path in ROOT.glob("minitransformer/*/__init__.py")} == set(FOLDERS.split())
    for i, folder in enumerate(order):
        later = [m for m in reachable_from(folder) if ".".join(m.split(".")[:2]) in order[i + 1 :]]
        assert not later, folder


def test_imports_run_one_way():
    forbidden = {
        "autograd": ("minitransformer",),
        "autograd.ops": ("autograd.tensor",),
        "minitransformer.layers": ("minitransformer.model", "minitransformer.kernels"),
        "minitransformer.data": ("minitransformer.model", "minitransformer.decoding"),
        "minitransformer": ("torch", "jax", "scipy", "benchmarks", "tests", "lessons", "pickle"),
    }
    assert not [(part, m) for part, names in forbidden.items() for m in reachable_from(part) if m.startswith(names)]


ON_NUMPY_ALONE = """
import sys

class OnlyNumpy:
    def find_spec(name, *_):
        is_allowed = name.split(".")[0] in {*sys.stdlib_module_names, "numpy", "autograd", "minitransformer"}
        if not (is_allowed or name.startswith("_sysconfigdata")) or name.startswith("minitransformer.fast"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, OnlyNumpy)

import numpy as np
from minitransformer import ModelConfig, Packed, Pairs, Trainer, Transformer
from minitransformer.decoding.cache import CachedDecoder
from minitransformer.decoding.search import beam_search

model = Transformer(ModelConfig(vocab_size=9, layers=1, d_model=16, heads=2, d_ff=32, dropout=0))
batch, trainer = Pairs(Packed.of([[2, 3, 0], [4, 0]]), Packed.of([[5, 0], [6, 7, 8, 0]])), Trainer(model)
for _ in range(60):
    trainer.step(batch, 0.01)
print(beam_search(CachedDecoder(model, batch.source), np.array([9, 9])))
try:
    from minitransformer import FAST_CPU
except ImportError:
    print("and nothing else")
"""


def test_the_core_trains_and_searches_on_numpy_alone():
    assert python("-c", ON_NUMPY_ALONE)[1:] == ("[[5, 0], [6, 7, 8, 0]]\nand nothing else\n", "")


def test_what_tasks_share_imports_no_task():
    shared = ("minitransformer.data", "minitransformer.decoding", "minitransformer.tasks.task")
    found = {module for part in shared for module in reachable_from(part) if module.startswith("minitransformer.tasks")}
    assert found == {"minitransformer.tasks.task", "minitransformer.tasks.recipes"}


def asks_which_task(tree):
    """The lines that compare with a task's name, key a table by it, or test for a task's own class."""
    classes = {"Translator", "Parser", "Generator", "LanguageModel", "RunningText"}
    classes |= {type(task).__name__ for task in TASKS.values()}
    for node in ast.walk(tree):
        match node:
            case ast.Compare() | ast.MatchValue():
                asked = [node]
            case ast.Dict(keys=keys):
                asked = filter(None, keys)
            case ast.Subscript(slice=key):
                asked = [key]
            case ast.Call(func=ast.Name(id="isinstance" | "issubclass"), args=[_, kinds]):
                asked = [kinds]
            case _:
                asked = []
        for leaf in (leaf for part in asked for leaf in ast.walk(part)):
            is_name = isinstance(leaf, ast.Constant) and leaf.value in TASKS
            if is_name or (not isinstance(node, ast.Subscript) and getattr(leaf, "id", None) in classes):
                yield leaf.lineno


def test_nothing_outside_tasks_asks_which_task_it_is():
    for code in ('task == "lm"', 'task in ("parse", "x")', '{"lm": 1}', 'TASKS["parse"]', "isinstance(x, Generator)"):
        assert list(asks_which_task(ast.parse(code))), code
    exempt = ("minitransformer.tasks", "minitransformer.__main__")  # which lists commands, and one is called translate
    assert not [(m, line) for m in SOURCES if not m.startswith(exempt) for line in asks_which_task(SOURCES[m])]
