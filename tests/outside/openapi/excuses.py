"""Where "what fits the schema is taken, and nothing else is" is not true of this API, and why.

Only those two checks have excuses. An answer that differs from the document has none.
"""

from urllib.parse import parse_qsl, urlsplit

from schemathesis import Case, HookContext, Response
from schemathesis.core.failures import AcceptedNegativeData, Failure
from schemathesis.openapi.checks import RejectedPositiveData

import strict
from api import Json

# A 400 for a request that fits its schema, by the words of the refusal.
UNSAYABLE = {
    "give USDC, ANM or NONE": "the currencies are the operator's",
    "jobs are paid in": "the same",
    "payout_address: ": "an address has a checksum, and some are reserved",
    "the fee would take over half": "the least budget follows the price of gas",
    "finer than the asset's unit": "the decimal places depend on the currency",
    "give at most 1000000000": "an amount is a string, which has no maximum in a schema",
    "deadline: ": "it depends on the time",
    "verification: ": "each mode has its own fields",
    "verification.schema: ": "only a part of JSON Schema may be used",
    "price: give one": "a price depends on its asset",
    "price: leave it out": "the same",
    "neither it nor its method can change": "it depends on the listing",
    "intent_id: give it": "one of two ids is needed",
    "intent_id: a call that is paid": "it depends on the listing",
    "skill: name the skill": "it may be in the URL or in the body",
    "skill: the URL and the body": "the same",
    "the payment header is unreadable": "a payment is JSON inside base64",
    "it is no x402 payment": "the same",
    "nothing is listed there": "it depends on the catalog",
    "it is required": "a text of only spaces counts as none",
    "request: write 1 to": "the same",
    "invalid type: floating point": "JSON Schema counts 1.0 as an integer, and the server does not",
    "give a whole number in its range": "a limit has no maximum but that of 64 bits",
}


def lenient(value: Json, schema: Json, document: Json) -> bool:
    """Whether it fits once it is read as the document's description says."""
    if strict.fits(value, schema, document):
        return True
    if isinstance(value, str):
        text = value.strip()
        if not text and schema.get("pattern") == "^https?://":
            return True
        return any(strict.fits(it, schema, document) for it in (text, text.lower(), text.upper()))
    # An unsigned number may be past what the format int64 allows.
    return type(value) is int and 2**63 <= value < 2**64


def lenient_body(body: Json, schema: Json, document: Json) -> bool:
    found = list(strict.parts(schema, document))
    named = strict.properties(found)
    required = {name for part in found for name in part.get("required", [])}
    if not named or not isinstance(body, dict):
        return lenient(body, schema, document)
    fitting = (lenient_body(body[it], named[it], document) for it in body if it in named)
    return required <= body.keys() and all(fitting)


def is_lenience(case: Case, response: Response) -> bool:
    raw, document = case.operation.definition.raw, case.operation.schema.raw_schema
    schemas = {it["name"]: it["schema"] for it in raw.get("parameters", [])}
    # This leaves out the blank ones.
    query = [it for it in parse_qsl(urlsplit(str(response.request.url)).query) if it[1].strip()]
    for name, text in [*query, *case.path_parameters.items()]:
        schema, text = schemas.get(name, {}), str(text).strip()
        value: Json = {"true": True, "false": False}.get(text.lower(), text)
        value = int(text) if text.isdecimal() else value
        if not any(lenient(it, schema, document) for it in (text, value)):
            return False
    if "requestBody" not in raw or not response.request.body:
        return not raw.get("requestBody", {}).get("required")
    return lenient_body(case.body, strict.body_schema(raw), document)


def is_real(_: HookContext, failure: Failure, case: Case, response: Response) -> bool:
    answer = response.json() if strict.is_json(response) else None
    answer = answer if isinstance(answer, dict) else {}
    if isinstance(failure, RejectedPositiveData):
        words = answer.get("message") or answer.get("detail", "")
        return response.status_code != 400 or not any(it in words for it in UNSAYABLE)
    if isinstance(failure, AcceptedNegativeData):
        # x402 has the facilitator refuse a payment with a 200.
        is_verdict = answer.get("isValid") is False or answer.get("success") is False
        return not is_verdict and not is_lenience(case, response)
    return True
