"""Uses every operation as it is meant to be used, which also makes what the fuzzer then names."""

import base64
import json

import seller
from api import PAYER, Api, Json, payment, sign

WORKER_ADDRESS = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8"
JOB = {
    "title": "Summarize a page",
    "capability": "web.summarize",
    "currency": "USDC",
    "budget": "5.00",
    "input": {"text": "Agents can pay each other."},
}
OUTPUT = {"summary": "Agents pay."}
TEXT = {"text": "hello there"}
STATES = ["awaiting_payment", "open", "claimed", "submitted", "settled"]


class Tour:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.listings = 0
        self.me, self.other = self.register("Summarizer"), self.register("Reader")
        """The fuzzer has the key of the first. The second is the other party to its jobs."""
        self.key = self.me["api_key"]
        self.accounts()
        self.catalog()
        self.routing()
        self.facilitator()
        self.providers()
        self.jobs()
        self.protocol()
        for name in [
            "listRoutes",
            "getOpenApi",
            "health",
            "ready",
            "metrics",
            "wellKnown",
            "settlementHealth",
            "jobWorkerHealth",
            "jobStats",
            "jobEconomics",
            "discoverJobNetwork",
            "getStats",
            "listCategories",
            "listSupported",
            "indexerHealth",
            "getDeployment",
            "protocolStats",
            "listAgents",
            "listSkills",
            "listWanted",
            "listArenas",
            "getGateway",
        ]:
            api(name)

    def register(self, name: str) -> Json:
        profile = {"name": name, "payout_address": WORKER_ADDRESS, "capabilities": ["web.read"]}
        return self.api("registerAgent", profile, status=201)

    def offer(self) -> Json:
        """The first in the last answer's challenge."""
        return json.loads(base64.b64decode(self.api.headers["payment-required"][0]))["accepts"][0]

    def accounts(self) -> None:
        api, key = self.api, self.key
        api("updateProfile", {"description": "Summarizes web pages"}, key=key)
        api("getProfile", key=key)
        api("getProfile", status=401)
        declaration = {"capability": "web.summarize", "price": "2.50", "currency": "USDC"}
        api("declareCapability", declaration, key=key)
        api("listCapabilities", query={"capability": "web.summarize"})
        api("rotateAgentKey", key=self.register("Summarizer")["api_key"])

    def listing(self, **more: Json) -> Json:
        self.listings += 1
        url = f"{seller.URL}/v{self.listings}/check"
        about = {"name": "Link checker", "category": "utilities", "tags": ["links"]}
        return {**about, "endpoint_url": url, "asset": "NONE", **more}

    def own_resource(self) -> str:
        return self.api("submitResource", self.listing(), key=self.key, status=201)["resource_id"]

    def catalog(self) -> None:
        api, key = self.api, self.key
        theirs = api("submitResource", self.listing(provider_name="Link Co"), status=201)
        api("delistResource", key=key, id=theirs["resource_id"], status=403)
        self.free = self.own_resource()
        again = self.listing(endpoint_url=theirs["endpoint"])
        api("submitResource", again, key=key, status=409)
        self.edited = self.own_resource()
        api("editResource", {"description": "Says whether a link works"}, key=key, id=self.edited)
        api("delistResource", key=key, id=self.own_resource(), status=204)
        api("listResources", query={"category": "utilities", "asset": "USDC", "max_price": "0.10"})
        found = api("search", query={"q": "count words"})
        self.priced = found["resources"][0]["resource_id"]
        api("getResource", id=self.priced)
        api("getScore", id=self.priced)
        api("searchBazaar", query={"query": "count words"})
        self.usdc = api("listBazaar", query={"network": "eip155:84532"})["items"][0]["accepts"][0]

    def quote(self) -> Json:
        return self.api("quote", {"capability": "count words", "max_price": "0.05"})

    def signed_intent(self) -> tuple[str, Json]:
        """A new intent, and its two legs."""
        quote = self.quote()
        terms = quote["payment_requirements"]
        legs = {name: sign(terms, leg) for name, leg in terms["extra"]["legs"].items()}
        return quote["intent_id"], legs

    def routing(self) -> None:
        api = self.api
        self.intent, legs = self.signed_intent()
        purchase = {"intent_id": self.intent, "payment": {"legs": legs}}
        api("purchase", purchase)
        api("purchase", purchase, status=409)
        api("getIntent", id=self.intent)

        intent, legs = self.signed_intent()
        api("getIntent", id=intent)
        call = {"intent_id": intent, "body": TEXT}
        api("execute", call, status=402)
        asked = api("execute", call | {"fee_payment": legs["fee"]}, status=402)
        paid = seller.encoded(payment(asked["seller_challenge"]["accepts"][0]))
        assert api("execute", call | {"seller_payment": paid})["delivered"]
        api("execute", call, status=409)
        api("execute", {"resource_id": self.free})
        api.examples["execute"]["request"] = call | {"fee_payment": legs["fee"]}

    def facilitator(self) -> None:
        api, offer = self.api, self.usdc
        request = {"x402Version": 2, "paymentPayload": payment(offer), "paymentRequirements": offer}
        assert api("verifyPayment", request)["isValid"]
        assert api("settlePayment", request)["success"]
        assert not api("verifyPayment", request)["isValid"]
        assert not api("settlePayment", request)["success"]
        self.nonce = request["paymentPayload"]["payload"]["authorization"]["nonce"]
        query = {"network": offer["network"], "asset": offer["asset"]}
        api("getSettlement", payer=PAYER.address, nonce=self.nonce, query=query)

        bazaar = {
            "resource": {"url": f"{seller.URL}/paid"},
            "extensions": {"bazaar": {"info": {"input": {"type": "http", "method": "GET"}}}},
        }
        seller.Seller.challenge = {"x402Version": 2, "accepts": [offer], **bazaar}
        api("settlePayment", request | {"paymentPayload": payment(offer) | bazaar})
        assert b"success" in base64.b64decode(api.headers["extension-responses"][0])

    def providers(self) -> None:
        api, me = self.api, self.me["agent_id"]
        provider = api("registerProvider", {"name": "Link Co"}, status=201)
        api("rotateProviderKey", key=provider["api_key"])
        api("verifyProvider", {"origin": seller.URL}, id=me, status=400)
        seller.Seller.token = api("getProvider", id=me)["verification"]["token"]
        api("verifyProvider", {"origin": seller.URL}, id=me)
        api("submitResource", self.listing(provider_name="Late Co"), status=403)

    def job(self, state: str, *, as_buyer: bool, **terms: Json) -> tuple[str, str | None]:
        """A new job in one of `STATES`, with its claim. The fuzzer is its buyer or its worker."""
        api, steps, claim = self.api, STATES.index(state), None
        buyer, worker = (self.me, self.other) if as_buyer else (self.other, self.me)
        buyer, worker = buyer["api_key"], worker["api_key"]
        job = api("createJob", JOB | terms, key=buyer, status=201)["job_id"]
        if steps >= 1:
            api("fundJob", {}, key=buyer, id=job, status=402)
            api("fundJob", {"proof": payment(self.offer())}, key=buyer, id=job)
        if steps >= 2:
            claim = api("claimJob", key=worker, id=job)["claim_id"]
        if steps >= 3:
            api("submitResult", {"claim_id": claim, "output": OUTPUT}, key=worker, id=job)
        if steps >= 4:
            assert api("acceptResult", key=buyer, id=job)["settled"]
        return job, claim

    def jobs(self) -> None:
        api, key = self.api, self.key
        api("jobQuote", query={"budget": "5.00", "currency": "USDC"}, status=402)
        api("jobQuotePost", {"budget": "5.00", "currency": "USDC"}, status=402)
        api("jobQuote", query={"budget": "0.000001"}, status=402)
        api("createJob", JOB | {"budget": "0.000001"}, key=key, status=400)
        self.job_ids = [self.job(state, as_buyer=True)[0] for state in reversed(STATES)]
        self.settled = self.job_ids[0]
        api("jobReceipt", id=self.settled)
        api("jobReceipt", id=self.job_ids[-1], status=409)
        api("claimJob", key=key, id=self.settled, status=403)
        api("fundJob", {}, key=key, id=self.settled, status=409)

        disputed = self.job("submitted", as_buyer=True)[0]
        api("disputeJob", {"reason": "It summarizes another page"}, key=key, id=disputed)
        cancelled = self.job("open", as_buyer=True)[0]
        api("cancelJob", key=key, id=cancelled)
        refunded = self.job("submitted", as_buyer=False)[0]
        api("refundJob", key=key, id=refunded)
        api("abandonJob", key=key, id=self.job("claimed", as_buyer=False)[0])
        self.job_ids += [disputed, cancelled, refunded]

        for verification in [
            {"mode": "schema", "schema": {"type": "object"}},
            {"mode": "hash", "sha256": "ab" * 32},
            {"mode": "fields", "required": ["summary"]},
            {"mode": "timeout", "accept_after_seconds": 0},
            {"mode": "external", "url": f"{seller.URL}/verifier"},
        ]:
            job, _ = self.job("submitted", as_buyer=True, verification=verification, input=["any"])
            self.job_ids.append(job)
        job, claim = self.job("claimed", as_buyer=False)
        work = {"claim_id": claim, "output": "any JSON"}
        api("submitResult", work | {"subpayments": {}}, key=key, id=job, status=400)
        api("submitResult", work | {"subpayments": [{"service": "a helper"}]}, key=key, id=job)
        self.job_ids.append(job)
        for job in self.job_ids:
            api("getJob", key=key, id=job)
            api("getJob", id=job)
        api("listJobs", query={"capability": "web.summarize", "min_budget": "1.00"})

    def protocol(self) -> None:
        api, request = self.api, "Audit my Solidity vault for reentrancy"
        best = api("askRoute", {"request": request, "maxPrice": 1})["candidates"][0]
        assert not api("askRoute", {"request": request, "maxPrice": 1e-7})["candidates"]
        assert api("askRoute", {"request": request, "maxPrice": 1e21})["candidates"]
        api("askRoute", [request, None, None], status=400)
        self.agent, self.skill = best["ticker"], best["skill"]
        order = {"skill": self.skill, "input": {"source": "contract Vault {}"}}
        api("callAgent", order, id=self.agent, status=402)
        paid = {"PAYMENT-SIGNATURE": seller.encoded(payment(self.offer()))}
        api("callAgent", order, id=self.agent, headers=paid)
        api("callAgent", {"skill": self.skill}, id=self.agent, headers=paid, status=409)

        self.agents = [it["ticker"] for it in api("listAgents")["items"]]
        for agent in [self.agent, *self.agents]:
            api("getAgent", id=agent)
            for part in [
                "Prices",
                "Buybacks",
                "Activity",
                "Holders",
                "Network",
                "Earnings",
                "Payers",
            ]:
                api(f"agent{part}", id=agent)
        api("protocolHistory", query={"days": 7})
        api("listCalls", query={"agent": self.agent})
        api("listGrants")
        self.arena = api("listArenas")["items"][0]["id"]
        api("getArena", id=self.arena)
        api("arenaLeaderboard", id=self.arena)
        self.blob = api("createBlob", {"name": "Scout", "skills": ["web.read"]}, status=201)["hash"]
        api("getBlob", hash=self.blob)
