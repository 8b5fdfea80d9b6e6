"""Run a learner's file, with our functions in place of those named:  FILE [NAME ...]"""

import ast
import sys
from pathlib import Path
from types import ModuleType

PLAIN_GPT = Path(__file__).with_name("gpt.py")


def run(path: Path, blanks: list[str]) -> None:
    """Ours is run first, in the same namespace. Theirs then replaces all of it but the blanks."""
    module = ModuleType("gpt")
    exec(compile(PLAIN_GPT.read_bytes(), PLAIN_GPT, "exec"), vars(module))
    tree = ast.parse(path.read_bytes(), path)
    tree.body = [node for node in tree.body if getattr(node, "name", None) not in blanks]
    vars(module).update(__name__="__main__", __file__=str(path))
    sys.modules["__main__"], sys.argv, sys.path[0] = module, [str(path)], str(path.parent)
    exec(compile(tree, path, "exec"), vars(module))


if __name__ == "__main__":
    run(Path(sys.argv[1]).absolute(), sys.argv[2:])
