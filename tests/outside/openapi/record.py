"""Writes the document's examples: what the tour sent and got, trimmed."""

import json
from pathlib import Path

import api
import seller
from api import Json

FILE = Path(__file__).resolve().parents[3] / "abi-http/src/routes/document/examples.json"
LONGEST = 160


def trimmed(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: trimmed(it) for name, it in value.items()}
    if isinstance(value, list):
        return [trimmed(it) for it in value[:1]]
    if not isinstance(value, str):
        return value
    if value.startswith("anmk_"):
        return "anmk_…"
    value = value.replace(seller.URL, "https://seller.example")
    value = value.replace(api.URL, "https://abi.example")
    return value if len(value) <= LONGEST else f"{value[:48]}…"


def write(examples: dict[str, Json], first_event: str) -> None:
    document = examples["getOpenApi"]["answers"]["200"]
    info = {name: document["info"][name] for name in ("title", "version")}
    examples["getOpenApi"]["answers"]["200"] = {"openapi": document["openapi"], "info": info}
    metrics = "".join(examples["metrics"]["answers"]["200"].splitlines(keepends=True)[:3])
    examples = trimmed(examples)
    examples["metrics"]["answers"]["200"] = metrics
    examples["streamEvents"] = {"answers": {"200": first_event}}
    # `abi dev` cannot be made to lose its database.
    ready = examples["ready"]["answers"]
    ready["503"] = ready["200"] | {"ready": False, "database": False}

    lines = []
    for name, example in sorted(examples.items()):
        text = json.dumps({k: it for k, it in sorted(example.items()) if it}, ensure_ascii=False)
        lines.append(f'"{name}": {text}')
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
