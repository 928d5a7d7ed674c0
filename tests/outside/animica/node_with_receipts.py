"""Starts the node as `python -m rpc` does, and lets it serve the receipts that it keeps.

Release 11.3.1 looks for its block database on the module `rpc.deps`, where there is none.
"""

from typing import Any

from rpc import deps
from rpc.server import main


def missing_attribute(name: str) -> Any:
    if name != "block_db":
        raise AttributeError(name)
    return deps.get_ctx().block_db


deps.__getattr__ = missing_attribute
main()
