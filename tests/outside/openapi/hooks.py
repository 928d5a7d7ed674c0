"""Steers what schemathesis sends: to the test's own server, and to things that exist."""

import re
import zlib
from collections import Counter

import schemathesis
from schemathesis import AuthContext, Case, HookContext, Response

import excuses
import seller
import strict
from api import PAYER, Json
from tour import Tour

# Fetched: endpoint_url, verification.url, origin and the bazaar's resource.url. Only kept: the rest.
URL_FIELDS = {
    "endpoint_url",
    "url",
    "origin",
    "resource",
    "endpoint",
    "website",
    "documentation_url",
}
# By operation: the state in which a job allows it, and whether it is the buyer's to do.
JOB_STEPS = {
    "fundJob": ("awaiting_payment", True),
    "cancelJob": ("open", True),
    "claimJob": ("open", False),
    "abandonJob": ("claimed", False),
    "submitResult": ("claimed", False),
    "acceptResult": ("submitted", True),
    "disputeJob": ("submitted", True),
    "refundJob": ("submitted", False),
}

cases: Counter[str] = Counter()
served: set[str] = set()
"""The operations that gave a generated case a 2xx or a 402."""


def name_of(case: Case) -> str:
    return case.operation.definition.raw["operationId"]


def confined(value: Json, field: str = "") -> Json:
    """The same JSON, in which whatever could be a URL is the seller's. With no colon, it is none."""
    if isinstance(value, dict):
        return {name: confined(it, name) for name, it in value.items()}
    if isinstance(value, list):
        return [confined(it, field) for it in value]
    if not isinstance(value, str) or f"{value}/".startswith(f"{seller.URL}/"):
        return value
    # A URL parser skips tabs and line ends, even inside the scheme.
    is_web = re.match(r"https?:", re.sub(r"[^!-~]", "", value), re.IGNORECASE)
    if not is_web and not (field in URL_FIELDS and ":" in value):
        return value
    url = f"{seller.URL}/{zlib.crc32(value.encode(errors='replace')):x}"
    # One that was too long stays so.
    return url.ljust(len(value), "x")


@schemathesis.hook("before_call")
def confine(_: HookContext, case: Case, kwargs: Json) -> None:
    if isinstance(case.body, bytes):
        case.body = case.body.replace(b":", b";")
    elif (body := confined(case.body)) != case.body:
        case.body = body


def real(tour: Tour, case: Case, turn: int) -> dict[str, Json]:
    """Values for the path and the body that name something on which the operation can succeed."""
    name, path = name_of(case), case.operation.path
    if name in JOB_STEPS:
        state, as_buyer = JOB_STEPS[name]
        job, claim = tour.job(state, as_buyer=as_buyer)
        return {"id": job, "claim_id": claim}
    if name == "callAgent":
        return {"id": tour.agent, "skill": tour.skill}
    if name in ("purchase", "execute"):
        return {"intent_id": tour.quote()["intent_id"], "resource_id": tour.free}
    if name == "delistResource":
        return {"id": tour.own_resource()}
    by_name = {
        "getJob": {"id": tour.job_ids[turn % len(tour.job_ids)]},
        "jobReceipt": {"id": tour.settled},
        "editResource": {"id": tour.edited},
        "createJob": {"currency": "USDC", "budget": "5.00"},
        "declareCapability": {"currency": "USDC"},
        "submitResource": {"asset": "USDC", "price": "0.01"},
        "quote": {"resource_id": tour.priced, "asset": "USDC"},
        "getSettlement": {"payer": PAYER.address, "nonce": tour.nonce},
        "getBlob": {"hash": tour.blob},
    }
    by_path = {
        "/v1/agents/": tour.agents[turn % len(tour.agents)],
        "/v1/arenas/": tour.arena,
        "/api/v1/resources/": tour.priced,
        "/api/v1/providers/": tour.me["agent_id"],
        "/api/v1/purchase/": tour.intent,
    }
    found = ({"id": it} for prefix, it in by_path.items() if path.startswith(prefix))
    return by_name.get(name) or next(found, {})


def steer(tour: Tour, case: Case) -> None:
    """Two generated cases in three get real ids. A value that breaks its schema is left as it is."""
    if case.meta is None or case.method.lower() != case.operation.method.lower():
        return
    name = name_of(case)
    if cases[name] % 3 == 2:
        return
    raw, document = case.operation.definition.raw, case.operation.schema.raw_schema
    schemas = {it["name"]: it["schema"] for it in raw.get("parameters", [])}
    if "requestBody" in raw:
        schemas |= strict.properties(strict.parts(strict.body_schema(raw), document))
    body: Json = case.body if isinstance(case.body, dict) else {}
    # With a limit of a few milliseconds, a 504 would be the right answer.
    if isinstance(body.get("timeout_ms"), int) and 0 < body["timeout_ms"] < 5000:
        return
    values = real(tour, case, cases[name])

    def swapped(sent: Json) -> Json:
        fitting = (
            it for it in values if it in sent and strict.fits(sent[it], schemas[it], document)
        )
        return {**sent, **{it: values[it] for it in fitting}}

    if case.path_parameters:
        case.path_parameters = swapped(case.path_parameters)
    if body:
        case.body = swapped(body)


def count(_: HookContext, case: Case, response: Response) -> None:
    if case.meta is None:
        return
    cases[name_of(case)] += 1
    is_served = response.status_code < 300 or response.status_code == 402
    if is_served and case.method.lower() == case.operation.method.lower():
        served.add(name_of(case))


def install(tour: Tour) -> None:
    @schemathesis.auth(refresh_interval=None)
    class Key:
        def get(self, case: Case, _: AuthContext) -> str:
            # Or the fuzzer would lose its own key.
            is_spent = name_of(case).startswith("rotate")
            return tour.register("Spare")["api_key"] if is_spent else tour.key

        def set(self, case: Case, key: str, _: AuthContext) -> None:
            case.headers["Authorization"] = f"Bearer {key}"

    @schemathesis.hook
    def before_call(_: HookContext, case: Case, kwargs: Json) -> None:
        steer(tour, case)

    schemathesis.hook("after_call")(count)
    schemathesis.hook("filter_failure")(excuses.is_real)
