"""Buys a URL with the stock Python client, and prints the answer and its receipt.

Usage: buyer.py URL KEY [BODY_TO_POST [SPEND_CONTROLS]], the last two in JSON.
"""

import base64
import json
import sys

from eth_account import Account
from x402 import x402ClientSync
from x402.http.clients import x402_requests
from x402.mechanisms.evm import EthAccountSigner
from x402.mechanisms.evm.exact import register_exact_evm_client


def buy(url: str, key: str, body: str = "", controls: str = "") -> dict[str, object]:
    client = x402ClientSync()
    register_exact_evm_client(client, EthAccountSigner(Account.from_key(key)))
    if controls:
        client.set_spend_controls(json.loads(controls))
    session = x402_requests(client)
    response = session.post(url, json=json.loads(body)) if body else session.get(url)
    response.raise_for_status()
    receipt = json.loads(base64.b64decode(response.headers["payment-response"]))
    return {"body": response.json(), "receipt": receipt}


if __name__ == "__main__":
    print(json.dumps(buy(*sys.argv[1:])))
