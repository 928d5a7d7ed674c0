"""A client that calls operations by their ids, and holds every answer to the document."""

import itertools
import time
from typing import Any

import requests
import schemathesis
from eth_account import Account
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks as builtin

import strict

Json = Any
LISTEN = "127.0.0.1:8787"
URL = f"http://{LISTEN}"
# The first account of the public test mnemonic, which `abi dev` funds.
PAYER = Account.from_key("0xac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80")
CHECKS = [
    not_a_server_error,
    builtin.status_code_conformance,
    builtin.content_type_conformance,
    builtin.response_headers_conformance,
    builtin.response_schema_conformance,
    strict.documented_error_code,
    strict.documented_fields,
]
AUTHORIZATION = {
    "from": "address",
    "to": "address",
    "value": "uint256",
    "validAfter": "uint256",
    "validBefore": "uint256",
    "nonce": "bytes32",
}
nonces = itertools.count(1)


def sign(offer: Json, leg: Json = None) -> Json:
    """The EIP-3009 payload that pays an offer, or one leg of it."""
    leg = leg or {**offer, "nonce": f"0x{next(nonces):064x}"}
    values = (PAYER.address, leg["payTo"], leg["amount"], "0", str(int(time.time()) + 600))
    authorization = dict(zip(AUTHORIZATION, (*values, leg["nonce"]), strict=True))
    domain = {
        "name": offer["extra"]["name"],
        "version": offer["extra"]["version"],
        "chainId": int(offer["network"].removeprefix("eip155:")),
        "verifyingContract": offer["asset"],
    }
    fields = [{"name": name, "type": kind} for name, kind in AUTHORIZATION.items()]
    signed = PAYER.sign_typed_data(domain, {"TransferWithAuthorization": fields}, authorization)
    return {"signature": signed.signature.to_0x_hex(), "authorization": authorization}


def payment(offer: Json) -> Json:
    return {"x402Version": 2, "accepted": offer, "payload": sign(offer)}


class Api:
    def __init__(self, document: Json) -> None:
        self.schema = schemathesis.openapi.from_dict(document)
        self.session = requests.Session()
        self.examples: dict[str, Json] = {}
        """Each operation's first call that was served, and its first answer of each status."""
        self.headers: dict[str, list[str]] = {}
        """Those of the last answer."""

    def __call__(
        self,
        operation: str,
        body: Json = None,
        *,
        status: int = 200,
        key: str | None = None,
        query: Json = None,
        headers: dict[str, str] | None = None,
        **path: Json,
    ) -> Json:
        sent = {} if body is None else {"body": body, "media_type": "application/json"}
        found = self.schema.find_operation_by_id(operation)
        case = found.Case(path_parameters=path, query=query, headers=headers, **sent)
        bearer = {"Authorization": f"Bearer {key}"} if key else None
        response = case.call(URL, self.session, bearer)
        case.validate_response(response, checks=CHECKS)
        assert response.status_code == status, (operation, response.status_code, response.text)
        answer = response.json() if strict.is_json(response) else response.text
        self.headers = response.headers
        if status < 300 or status == 402:
            example = self.examples.setdefault(operation, {"answers": {}})
            if str(status) not in example["answers"]:
                example["answers"][str(status)] = answer
                example |= {"parameters": path | (query or {}), "request": body}
        return answer
