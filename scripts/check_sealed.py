"""Fails if code above the fleet reaches for a ledger, a simulator's handle, a connection or the pool.

import-linter forbids importing their modules, but cannot see an attribute such as `fleet.members[0].ledger`.
"""

import ast
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
AT_OR_BELOW_THE_FLEET = {"fleet", "server", "client", "transport", "protocol"}
SEALED = {"members", "ledger", "connection", "supervisor"}


def is_sealed(node: ast.Attribute) -> bool:
    """A class may have a field of its own with such a name, and only a server's pool is meant."""
    owner = ast.unparse(node.value)
    return owner.endswith("server") if node.attr == "pool" else node.attr in SEALED and owner != "self"


def breaches(path: Path) -> list[str]:
    """Each use of a sealed attribute of another object."""
    found = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Attribute) and is_sealed(node):
            found.append(f"{path.relative_to(ROOT)}:{node.lineno}: `{ast.unparse(node)}` is the fleet's own")
    return found


def main() -> None:
    package = ROOT / "bridge"
    above = [path for path in package.rglob("*.py") if path.relative_to(package).parts[0] not in AT_OR_BELOW_THE_FLEET]
    found = [breach for path in sorted([*above, *ROOT.glob("examples/*.py")]) for breach in breaches(path)]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
