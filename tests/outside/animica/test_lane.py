"""Pays in ANM through abi, and reads every balance from the real node. Run it with ./run."""

import json
import os
import re
import subprocess
import unittest
from base64 import b64decode
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from email.message import Message
from hashlib import sha3_256
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

# First, since it refuses to load where the network can be reached.
from devnet import (
    ANM,
    CHAIN_FEE,
    DEADLINE_SECONDS,
    NETWORK,
    REWARD,
    Answer,
    Daemon,
    FollowingNode,
    Json,
    Key,
    Node,
    Relay,
    Server,
    free_port,
    http,
    until,
)

# isort: split
from animica.jobs_sdk import Client, PaymentRequired

ABI = os.environ["ABI"]
PRICE, ROUTING_FEE = ANM // 5, ANM // 1000
BUDGET, JOB_FEE = ANM, ANM // 200
CONFIRMATIONS, FINAL_CONFIRMATIONS = 2, 4
CONFIG = f"""
allow_outbound = ["127.0.0.1/32"]

[animica]
chain_id = 1337
confirmations = {CONFIRMATIONS}
final_confirmations = {FINAL_CONFIRMATIONS}
"""


class Seller(Server):
    """Sells one route, and broadcasts each payment itself."""

    def __init__(self, node: Node):
        self.node, self.address = node, Key().address
        self.served: list[Json] = []
        identity = node.call("chain.getChainIdentity", [])
        self.offer = {
            "scheme": "exact",
            "network": NETWORK,
            "asset": "ANM",
            "amount": str(PRICE),
            "payTo": self.address,
            "maxTimeoutSeconds": 600,
            "extra": {
                "decimals": 9,
                "chain_id": identity["chainId"],
                "genesis_hash": identity["genesisHash"],
            },
        }
        super().__init__(self.answer)

    def answer(self, headers: Message, body: Json) -> Answer:
        if not (payment := headers["payment-signature"]):
            resource = {"url": f"{self.origin}/tides"}
            return 402, {
                "x402Version": 2,
                "resource": resource,
                "accepts": [self.offer],
            }
        self.node.send(json.loads(b64decode(payment))["payload"]["rawTransaction"])
        self.served.append(body)
        return 200, {"answer": 42}


class Case(unittest.TestCase):
    """Each test has a chain and a server of its own."""

    kind_of_node = Node
    server: Daemon
    buyer: str
    env: dict[str, str]

    def setUp(self) -> None:
        self.home = Path(self.enterContext(TemporaryDirectory(prefix="abi-animica-")))
        self.node = self.kind_of_node(self.home)
        self.addCleanup(self.node.kill)
        self.background = self.enterContext(ThreadPoolExecutor())

    def launch(self, *args: str, **env: str) -> None:
        port = free_port()
        command = [ABI, *args, "--db", "abi.db", "--listen", f"127.0.0.1:{port}"]
        self.server = Daemon(command, env, port, self.home / "abi.log")
        self.addCleanup(self.server.kill)
        self.market = self.get("/.well-known/x402-marketplace")
        lanes = self.market["jobs"]["currencies"]
        [self.escrow] = [it["escrow_address"] for it in lanes if it["asset"] == "ANM"]

    def get(self, path: str) -> Json:
        status, body = http(self.server.origin + path)
        self.assertEqual(status, 200, body)
        return body

    def post(self, path: str, body: Json) -> Answer:
        return http(f"{self.server.origin}/api/v1{path}", body)

    def abi(self, *args: str, agent: str | None = None) -> str:
        env = {"ABI_API_URL": self.server.origin, **self.env}
        done = subprocess.run(
            [ABI, *args],
            env=env | ({"ABI_AGENT_KEY": agent} if agent else {}),
            cwd=self.home,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout.strip()

    def abi_with_blocks(self, *args: str, agent: str | None = None) -> str:
        running = self.background.submit(self.abi, *args, agent=agent)
        self.node.mine_until(f"abi {args} ends", running.done)
        return running.result()

    @contextmanager
    def moving(self, changes: dict[str, int]) -> Iterator[None]:
        """Asserts what becomes of each balance, once the pool has had time to empty."""
        had = {it: self.node.balance(it) for it in changes}
        yield
        self.node.mine(2 * FINAL_CONFIRMATIONS)
        self.assertEqual({it: self.node.balance(it) - had[it] for it in had}, changes)

    def assert_audit(self, proven: int, *more: str) -> None:
        audit = ["audit", "--anm-rpc-url", self.node.url, *more]
        until("nothing is in flight", lambda: " 0 in flight" in self.abi(*audit), 0.5)
        summary = self.abi(*audit).splitlines()[0]
        self.assertEqual(summary, f"{proven} proven, 0 in flight, 0 discrepancies")

    def list_seller(self) -> Seller:
        seller = Seller(self.node)
        self.addCleanup(seller.close)
        terms = ["--price=0.2", "--currency=ANM", "--payout-address", seller.address]
        printed = self.abi("list", f"{seller.origin}/tides", "--name=Tides", *terms)
        self.assertNotIn("To fix", printed)
        return seller

    def routed_call(self, fees: str) -> None:
        seller = self.list_seller()
        spent = PRICE + ROUTING_FEE + 2 * CHAIN_FEE
        with self.moving(
            {self.buyer: -spent, seller.address: PRICE, fees: ROUTING_FEE}
        ):
            buy = ["buy", "tides", "--currency=ANM", '--body={"harbour":"Cork"}']
            printed = self.abi_with_blocks(*buy)
        paid = "Paid Tides 0.200000000 ANM, and a fee of 0.001000000"
        self.assertEqual(printed, f'{{"answer": 42}}\n\n{paid}')
        self.assertEqual(seller.served, [{"harbour": "Cork"}])

    def register(self, *args: str) -> str:
        return self.abi("jobs", "register", *args).rpartition("ABI_AGENT_KEY=")[2]

    def job(self, job: str) -> Json:
        return self.get(f"/api/v1/jobs/{job}")

    def mine_until_state(self, job: str, state: str) -> None:
        self.node.mine_until(f"it is {state}", lambda: self.job(job)["state"] == state)

    def payout(self, job: str) -> Json:
        sent = [it for it in self.job(job)["settlements"] if it["from"] == self.escrow]
        self.assertLessEqual(len(sent), 1, sent)
        return sent[0] if sent else {}

    @contextmanager
    def hiring(self) -> Iterator[tuple[str, str]]:
        """Gives a claimed job and its worker's key. The worker must then be paid, once."""
        address = Key().address
        buyer = self.register("Buyer")
        worker = self.register("Worker", "--payout-address", address)
        terms = ["--capability=words.count", "--budget=1", "--currency=ANM", "--json"]
        terms.append('--verification={"mode": "fields", "required": ["words"]}')
        posted = self.abi("jobs", "post", "Count", *terms, agent=buyer)
        job = json.loads(posted)["job_id"]
        with self.moving(
            {
                self.buyer: -BUDGET - CHAIN_FEE,
                address: BUDGET - JOB_FEE,
                self.escrow: JOB_FEE - CHAIN_FEE,
            }
        ):
            funded = self.abi_with_blocks("jobs", "fund", job, agent=buyer)
            self.assertIn("OPEN", funded)
            self.node.mine(FINAL_CONFIRMATIONS)
            self.abi("jobs", "claim", job, agent=worker)
            yield job, worker
            self.mine_until_state(job, "SETTLED")

    def paid_job(self) -> None:
        with self.hiring() as (job, worker):
            self.abi_with_blocks("jobs", "submit", job, '{"words": 2}', agent=worker)
        receipt = self.abi("jobs", "receipt", job)
        (self.home / "receipt.json").write_text(receipt)
        key = self.market["receipt_keys"][0]["public_key"]
        self.abi("receipt", "verify", "receipt.json", "--key", key)
        transaction = self.payout(job)["transaction"]
        self.assertIn(transaction, receipt)
        self.assertIsNotNone(self.node.status(transaction)["included_height"])


class Served(Case):
    def setUp(self) -> None:
        super().setUp()
        self.key, fees, escrow = Key(), Key(), Key()
        self.buyer, self.fees = self.key.address, fees.address
        self.env = {"ABI_ANM_KEY": self.key.seed}
        self.node.mine(3, to=self.buyer)
        self.relay = Relay(self.node)
        self.addCleanup(self.relay.close)
        (self.home / "abi.toml").write_text(CONFIG)
        self.launch(
            *["serve", "--config=abi.toml", f"--anm-rpc-url={self.relay.origin}/rpc"],
            ABI_ANM_ESCROW_KEY=escrow.seed,
            ABI_ANM_FEE_KEY=fees.seed,
            ABI_RECEIPT_KEY=token_hex(32),
        )
        self.assertEqual(self.escrow, escrow.address)


class Following(Served):
    kind_of_node = FollowingNode

    def test_imported_blocks_need_a_node_that_serves_its_receipts(self) -> None:
        self.paid_job()
        self.assert_audit(proven=2)

        self.node.restart("-m", "rpc")
        self.server.kill()
        refused = subprocess.run(
            self.server.args,
            env=self.server.env,
            cwd=self.home,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
            check=False,
        )
        self.assertIn("the node has no receipts of block", refused.stderr)


class Serve(Served):
    def test_a_stock_wallets_purchase_completes_with_nobody_waiting(self) -> None:
        seller = self.list_seller()
        _, quote = self.post("/route/quote", {"capability": "tides"})
        self.assertEqual(quote["payment_requirements"]["scheme"], "exact-anm-split")
        terms, legs = quote["payment_requirements"]["extra"], {}
        for name, leg in terms["legs"].items():
            wanted = leg["payTo"], leg["amount"], leg["memo"]
            legs[name] = {"rawTransaction": self.node.sign(self.key, *wanted, terms)}
        purchase = {"intent_id": quote["intent_id"], "payment": {"legs": legs}}

        with self.moving(
            {
                self.buyer: -PRICE - ROUTING_FEE - 2 * CHAIN_FEE,
                seller.address: PRICE,
                self.fees: ROUTING_FEE,
            }
        ):
            status, pending = self.post("/purchase", purchase)
            self.assertEqual((status, pending["error"]), (503, "settlement_pending"))
            self.assertEqual(self.get(pending["status_url"])["status"], "pending")
            # Only the node is asked, since a look-up could move the purchase along.
            self.node.mine_until(
                "the fee is paid", lambda: self.node.balance(self.fees)
            )
        self.assert_audit(proven=2)

        bought = self.get(pending["status_url"])
        self.assertEqual(bought["status"], "settled")
        first, second = (
            self.node.status(bought["legs"][name]["transaction"])["included_height"]
            for name in ["seller", "fee"]
        )
        self.assertGreaterEqual(second - first, CONFIRMATIONS)
        status, again = self.post("/purchase", purchase)
        self.assertEqual((status, again["error"]), (409, "already_paid"))

    def test_a_routed_call(self) -> None:
        self.routed_call(self.fees)
        self.assert_audit(proven=1)

    def test_a_job_is_paid(self) -> None:
        self.paid_job()
        self.assert_audit(proven=2)

    def test_a_job_whose_payer_broadcast_the_budget_is_refunded(self) -> None:
        buyer = Client.register("Buyer", base_url=self.server.origin)
        job = buyer.post("Count", "words.count", "1", currency="ANM").id
        with self.assertRaises(PaymentRequired) as required:
            buyer.fund(job)
        [offer] = required.exception.terms["accepts"]
        wanted = offer["payTo"], offer["amount"], offer["extra"]["memo"]
        proof = {"rawTransaction": self.node.sign(self.key, *wanted, offer["extra"])}

        with self.moving({self.buyer: -CHAIN_FEE, self.escrow: REWARD - CHAIN_FEE}):
            self.node.send(proof["rawTransaction"])
            self.node.mine(FINAL_CONFIRMATIONS)
            self.assertEqual(buyer.fund(job, proof)["state"], "OPEN")

            other = buyer.post("Count", "words.count", "1", currency="ANM").id
            with self.assertRaises(PaymentRequired) as required:
                buyer.fund(other, proof)
            self.assertIn("invalid_memo", json.dumps(required.exception.terms))

            self.abi("jobs", "cancel", job, agent=buyer.api_key)
            # A refund earns no fee, so the operator must pay for sending it.
            self.node.mine_until(
                "it waits for that",
                lambda: "the operator must send" in str(self.payout(job)),
            )
            self.assertEqual(self.relay.broadcasts, [])
            self.node.mine(to=self.escrow)
            self.mine_until_state(job, "REFUNDED")
        self.assert_audit(proven=2)

    def submit(self, job: str, worker: str) -> str:
        """Returns the hash of the payout as soon as that is broadcast, and mines nothing."""
        self.relay.broadcasts.clear()
        client = Client(worker, base_url=self.server.origin)
        # Its answer would wait for the payout, and may never come.
        self.background.submit(
            client.submit, job, client.claim(job).claim_id, {"words": 2}
        )
        until("the payout is broadcast", lambda: self.relay.broadcasts)
        return self.only_broadcast()

    def only_broadcast(self) -> str:
        [raw] = set(self.relay.broadcasts)
        return "0x" + sha3_256(bytes.fromhex(raw[2:])).hexdigest()

    def test_a_payout_that_is_mined_while_the_server_is_dead_is_paid_once(self) -> None:
        with self.hiring() as (job, worker):
            payout = self.submit(job, worker)
            until(
                "it is pooled", lambda: self.node.status(payout)["status"] == "pending"
            )
            self.server.kill()
            self.node.mine(FINAL_CONFIRMATIONS)
            self.server.start()
        self.assertEqual(self.payout(job)["transaction"], payout)
        self.assertEqual(self.only_broadcast(), payout)
        self.assert_audit(proven=2)

    def test_a_lost_payout_is_sent_again_after_server_and_node_are_killed(self) -> None:
        with self.hiring() as (job, worker):
            self.relay.is_losing = True
            payout = self.submit(job, worker)
            self.server.kill()
            self.node.kill()
            self.node.start()
            # A transfer that was signed now would have another window, and so another hash.
            self.node.mine(FINAL_CONFIRMATIONS)
            self.assertEqual(self.node.status(payout)["status"], "not_found")
            self.relay.is_losing = False
            self.server.start()
        self.assertEqual(self.payout(job)["transaction"], payout)
        self.assertEqual(self.only_broadcast(), payout)
        self.assert_audit(proven=2)

    def test_a_database_from_a_backup_finds_the_payout_that_it_forgot(self) -> None:
        with self.hiring() as (job, worker):
            self.abi("backup", "copy.db")
            payout = self.submit(job, worker)
            self.mine_until_state(job, "SETTLED")
            self.server.kill()
            for file in self.home.glob("abi.db*"):
                file.unlink()
            (self.home / "copy.db").rename(self.home / "abi.db")
            self.server.start()
            self.assertEqual(self.job(job)["state"], "CLAIMED")
            self.abi_with_blocks("jobs", "submit", job, '{"words": 2}', agent=worker)
        self.assertEqual(self.payout(job)["transaction"], payout)
        self.assertEqual(self.only_broadcast(), payout)
        self.assert_audit(proven=2)

    def test_an_expired_payout_waits_for_the_operator(self) -> None:
        with self.hiring() as (job, worker):
            self.relay.is_losing = True
            expired = self.submit(job, worker)
            self.node.mine(220)
            until("it is stuck", lambda: job in self.abi("ops", "jobs"))
            self.relay.is_losing = False
            self.assertEqual(http(f"{self.server.origin}/api/v1/jobs/health")[0], 503)

            self.server.kill()
            self.server.start()
            self.node.mine(FINAL_CONFIRMATIONS)
            self.assertIn("waits for the operator", self.payout(job)["reason"])
            self.assertEqual(self.node.balance(self.escrow), BUDGET)
            self.assertEqual(self.only_broadcast(), expired)

            self.relay.broadcasts.clear()
            self.abi("ops", "reissue", job)
        self.assertEqual(self.payout(job)["transaction"], self.only_broadcast())
        self.assertEqual(self.node.status(expired)["status"], "not_found")
        self.assertEqual(self.abi("ops", "jobs"), "No job is disputed or stuck.")
        self.assert_audit(proven=2)


class Dev(Case):
    def test_a_routed_call_and_a_job_need_no_key(self) -> None:
        self.env = {}
        self.launch("dev", "--empty", "--anm-rpc-url", self.node.url)
        banner = until(
            "it says whom to fund",
            lambda: re.search(r"Fund (anim1\w+)", self.server.log.read_text()),
        )
        self.buyer = banner[1]
        self.node.mine(3, to=self.buyer)
        lanes = self.market["catalog"]["payment_lanes"]
        [fees] = [it["fee_address"] for it in lanes if it["asset"] == "ANM"]
        self.routed_call(fees)
        self.paid_job()
        usdc = self.market["jobs"]["currencies"][0]["asset_address"]
        evm = f"--rpc-url={self.server.origin}/dev/rpc/84532", f"--asset={usdc}"
        self.assert_audit(3, *evm)
