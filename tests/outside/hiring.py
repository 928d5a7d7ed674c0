"""Hires and is hired with the stock Python job client, and prints what it was told.

Usage: hiring.py URL KEY PAYOUT_ADDRESS
"""

import json
import sys
import time
import urllib.request
from dataclasses import asdict

from animica.jobs_sdk import Client, Job, JobsError, PaymentRequired
from eth_account import Account
from x402 import x402ClientSync
from x402.http.utils import decode_payment_required_header
from x402.http.utils import safe_base64_encode as encode
from x402.mechanisms.evm import EthAccountSigner
from x402.mechanisms.evm.exact import register_exact_evm_client


def refusal(call) -> dict[str, object]:
    try:
        call()
    except JobsError as error:
        return {"code": error.code, "status": error.status, **error.info}
    raise AssertionError("it was not refused")


def hire(buyer: Client, key: str, **more: object) -> Job:
    """Posts a job, and funds it with a proof that is signed from the body of the 402."""
    job = buyer.post("Count", "words.count", "5.00", {"text": "one two"}, **more)
    try:
        buyer.fund(job.id)
    except PaymentRequired as required:
        terms = decode_payment_required_header(encode(json.dumps(required.terms)))
    payer = x402ClientSync()
    register_exact_evm_client(payer, EthAccountSigner(Account.from_key(key)))
    payer.set_spend_controls({"max_amount_per_payment": "$5"})
    proof = payer.create_payment_payload(terms)
    buyer.fund(job.id, proof.model_dump(by_alias=True, exclude_none=True))
    return job


def give_address(worker: Client, address: str) -> None:
    """The client has no method for this."""
    request = urllib.request.Request(
        f"{worker.base_url}/api/v1/agents/me",
        data=json.dumps({"payout_address": address}).encode(),
        headers={"authorization": f"Bearer {worker.api_key}"},
        method="PUT",
    )
    urllib.request.urlopen(request).close()


def main(url: str, key: str, address: str) -> dict[str, object]:
    assert url.startswith("http://127.0.0.1:")
    buyer = Client.register("Buyer", base_url=url)
    worker = Client.register("Worker", base_url=url, capabilities=["words.count"])
    rival = Client.register("Rival", base_url=url)
    worker.declare("words.count", price="0.10")
    told: dict[str, object] = {}
    told["uneconomic"] = refusal(lambda: buyer.post("Count", "words.count", "0.000001"))

    schema = {"type": "object", "required": ["words"]}
    checked = hire(buyer, key, verification={"mode": "schema", "schema": schema})
    told["posted"] = {**asdict(checked), "raw": None}
    told["own_claim"] = refusal(lambda: buyer.claim(checked.id))
    [owed] = worker.work(
        "words.count", lambda it: {"words": len(it["text"].split())}, max_jobs=1
    )
    told["owed"] = asdict(owed)
    told["early_receipt"] = refusal(lambda: worker.receipt(checked.id))
    give_address(worker, address)
    while worker.get(checked.id).state != "SETTLED":
        time.sleep(0.1)
    told["receipt"] = worker.receipt(checked.id)

    for verdict in ["accept", "dispute"]:
        job = hire(buyer, key)
        claim = worker.claim(job.id)
        assert claim and claim.seconds_remaining() > 800 and rival.claim(job.id) is None
        told["pending"] = asdict(worker.submit(job.id, claim.claim_id, {"words": 2}))
        reason = ["It miscounts"] if verdict == "dispute" else []
        told[verdict] = getattr(buyer, verdict)(job.id, *reason)
    told["late_dispute"] = refusal(lambda: buyer.dispute(checked.id, "Too late"))
    told["agents"] = buyer.agents_for("words.count")
    told["stats"] = buyer.stats()
    return told


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
