"""What the document must say beyond what schemathesis asks of it."""

from collections import ChainMap
from collections.abc import Iterable, Iterator
from typing import Any

import jsonschema_rs
from schemathesis import Case, CheckContext, Response, check

Json = Any


def is_json(response: Response) -> bool:
    return response.headers.get("content-type") == ["application/json"]


def resolved(node: Json, document: Json) -> Json:
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return document["components"][kind][name]


def fits(value: Json, schema: Json, document: Json) -> bool:
    return jsonschema_rs.is_valid({**schema, "components": document["components"]}, value)


def body_schema(operation: Json) -> Json:
    return operation["requestBody"]["content"]["application/json"]["schema"]


def documented(case: Case, response: Response) -> Json:
    """What the document says of this JSON answer, if anything."""
    if case.method.lower() != case.operation.method.lower() or not is_json(response):
        return None
    answer = case.operation.definition.raw["responses"].get(str(response.status_code), {})
    return answer.get("content", {}).get("application/json")


@check
def documented_error_code(_: CheckContext, response: Response, case: Case) -> None:
    """Each code has an example under its status. A 402 may also give any x402 reason."""
    media = documented(case, response)
    if media and response.status_code >= 400 and response.status_code != 402:
        code = response.json().get("error")
        assert code in media["examples"], f"no example has the code {code}"


@check
def documented_fields(_: CheckContext, response: Response, case: Case) -> None:
    """The schemas stay open, so that clients survive a new field. Here they count as closed."""
    if media := documented(case, response):
        document = case.operation.schema.raw_schema
        extra = sorted(set(unnamed(response.json(), media["schema"], document)))
        assert not extra, f"the schema lacks {extra}"


def parts(schema: Json, document: Json) -> Iterator[Json]:
    schema = resolved(schema, document)
    yield schema
    for part in schema.get("allOf", []) + schema.get("oneOf", []):
        yield from parts(part, document)


def properties(found: Iterable[Json]) -> dict[str, Json]:
    """Where two parts name a field, the first says more."""
    return dict(ChainMap(*(part.get("properties", {}) for part in found)))


def unnamed(value: Json, schema: Json, document: Json, at: str = "") -> Iterator[str]:
    if not isinstance(value, dict | list):
        return
    found = list(parts(schema, document))
    if isinstance(value, list):
        for items in (part["items"] for part in found if "items" in part):
            for item in value:
                yield from unnamed(item, items, document, f"{at}[]")
        return
    named = properties(found)
    rest = next(filter(None, (part.get("additionalProperties") for part in found)), None)
    for name, field in value.items():
        if (inner := named.get(name, rest)) is not None:
            yield from unnamed(field, inner, document, f"{at}.{name}")
        elif named:
            yield f"{at}.{name}"


def operations(document: Json) -> list[Json]:
    return [it for methods in document["paths"].values() for it in methods.values()]


def check_examples(document: Json) -> int:
    """Holds each example to its schema, and counts them."""
    pairs = []
    for operation in operations(document):
        name = operation["operationId"]
        for it in operation.get("parameters", []):
            pairs += [(name, it["example"], it["schema"])] if "example" in it else []
        for holder in [operation.get("requestBody", {}), *operation["responses"].values()]:
            for media in holder.get("content", {}).values():
                examples = (resolved(it, document) for it in media["examples"].values())
                pairs += [(name, it["value"], media["schema"]) for it in examples]
    wrong = [(name, value) for name, value, schema in pairs if not fits(value, schema, document)]
    assert not wrong, f"these examples do not fit their schemas: {wrong}"
    return len(pairs)
