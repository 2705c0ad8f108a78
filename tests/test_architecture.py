"""The rules of docs/architecture.md that can be read off the source."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = ["data", "models", "guides", "inference", "gesturezoo"]  # each may import those before it


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(("gesturezoo", *parts[parts[0] == "gesturezoo" :])).removesuffix(".__init__")


TREES = {module_name(path): ast.parse(path.read_bytes()) for layer in LAYERS for path in (ROOT / layer).rglob("*.py")}


def imported(tree):
    """Late imports and those for type checking count too."""
    for node in ast.walk(tree):
        for name in node.names if isinstance(node, ast.ImportFrom) else ():
            module = f"{node.module}.{name.name}"
            yield from [module] if module in TREES else [node.module] if node.module in TREES else []


def layer(module):
    top = module.partition(".")[2].partition(".")[0]
    return LAYERS.index(top if top in LAYERS else "gesturezoo")


def test_imports_run_one_way():
    assert not [(name, other) for name, tree in TREES.items() for other in imported(tree) if layer(other) > layer(name)]


def test_no_module_is_in_an_import_cycle():
    graph = {name: set(imported(tree)) for name, tree in TREES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(TREES) > 100


def test_no_public_class_name_has_two_meanings():
    names = Counter(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1 and not name.startswith("_")]


def test_only_one_function_forks_the_random_stream():
    """Any other would forget the device's generator."""
    assert [name for name, tree in TREES.items() if "fork_rng" in ast.dump(tree)] == ["gesturezoo.data.seeding"]
