"""An Animica node with no peers, its accounts, and small servers to put around it."""

import json
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from base64 import b64encode
from collections.abc import Callable
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count as numbers
from pathlib import Path
from secrets import token_bytes
from typing import Any, TypeVar

if (INTERFACES := [name for _, name in socket.if_nameindex()]) != ["lo"]:
    sys.exit(f"The node may run only where lo is all there is, not {INTERFACES}")

from mining.template_block import build_submit_block_payload, hash_candidate_header
from pq.py.address import address_from_pubkey
from pq.py.algs.ml_dsa_65 import keypair

ANM = 10**9
CHAIN_FEE = 21_000
REWARD = 9 * ANM // 2
NETWORK = "animica:1337"
ML_DSA_65 = 4099
DEADLINE_SECONDS = 90

T = TypeVar("T")
Json = dict[str, Any]
Answer = tuple[int, Json]


def until(what: str, attempt: Callable[[], T | None], pause: float = 0.1) -> T:
    """Polls until `attempt` gives something truthy, and returns that."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while time.monotonic() < deadline:
        if value := attempt():
            return value
        time.sleep(pause)
    raise AssertionError(f"waited {DEADLINE_SECONDS} s until {what}")


def http(url: str, body: Json | None = None) -> Answer:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"content-type": "application/json"})
    try:
        response = urllib.request.urlopen(request, timeout=DEADLINE_SECONDS)
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        return response.status, json.load(response)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Daemon:
    """A program that listens on a port, and can be started again after it is killed."""

    def __init__(self, args: list[str], env: dict[str, str], port: int, log: Path):
        self.args, self.env, self.port, self.log = args, env, port, log
        self.origin = f"http://127.0.0.1:{port}"
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.args,
                env=self.env,
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        until(f"{self.args} listens", self.is_listening)

    def is_listening(self) -> bool:
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Server(ThreadingHTTPServer):
    """Answers each POST of JSON with what `answer` makes of its headers and body."""

    request_queue_size = 64

    def __init__(self, answer: Callable[[Message, Json], Answer]):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                sent = self.rfile.read(int(self.headers["content-length"]))
                status, body = answer(self.headers, json.loads(sent))
                self.send_response(status)
                self.send_header("content-type", "application/json")
                text = json.dumps(body).encode()
                if status == 402:
                    self.send_header("payment-required", b64encode(text).decode())
                self.end_headers()
                self.wfile.write(text)

            def log_message(self, *_: object) -> None:
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Both the node and abi are killed in the middle of requests.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class Key:
    def __init__(self, seed: bytes | None = None):
        seed = seed or token_bytes(32)
        secret, public = keypair(seed)
        self.seed, self.secret, self.public = seed.hex(), secret.hex(), public.hex()
        self.address: str = address_from_pubkey(public, ML_DSA_65)


class Node(Daemon):
    """It makes a block only when it is told to."""

    def __init__(self, home: Path):
        port = free_port()
        env = {
            "HOME": str(home),
            "ANIMICA_DATA_DIR": str(home),
            "ANIMICA_NETWORK": "devnet",
            "ANIMICA_CHAIN_ID": "1337",
            "ANIMICA_RPC_HOST": "127.0.0.1",
            "ANIMICA_RPC_PORT": str(port),
            "ANIMICA_P2P_ENABLE": "0",
            "ANIMICA_P2P_CORE_ENABLE": "0",
            "ANIMICA_P2P_REQUIRED": "0",
            "ANIMICA_SNAPSHOT_SYNC_ENABLED": "0",
            "ANIMICA_SNAPSHOT_AUTO_DISCOVER": "0",
            "ANIMICA_BALANCE_UPSTREAM": "off",
            "ANIMICA_AUTOUPDATE": "0",
            "ANIMICA_MIN_BLOCK_SPACING_MS": "0",
        }
        super().__init__([sys.executable, "-m", "rpc"], env, port, home / "node.log")
        self.url, self.miner = f"{self.origin}/rpc", Key().address

    def call(self, method: str, params: Json | list[Any]) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        _, reply = http(self.url, request)
        assert "result" in reply, reply
        return reply["result"]

    def height(self) -> int:
        return self.call("chain.getHead", [])["height"]

    def mine(self, count: int = 1, to: str | None = None) -> None:
        goal = self.height() + count
        while (left := goal - self.height()) > 0:
            # It answers nobody else meanwhile.
            order = {"count": min(left, 10), "address": to or self.miner, "workers": 1}
            assert self.call("miner.mine", order)["mined"]

    def mine_until(self, what: str, attempt: Callable[[], T | None]) -> T:
        """Slowly enough that no transfer expires before the deadline."""
        return until(what, lambda: attempt() or self.mine(), pause=0.5)

    def balance(self, address: str) -> int:
        return int(self.call("state.getBalance", [address]), 16)

    def status(self, transaction: str) -> Json:
        return self.call("tx.getStatus", [transaction])

    def send(self, raw: str) -> str:
        return self.call("tx.sendRawTransaction", [raw])

    def sign(self, key: Key, to: str, amount: str, memo: str, terms: Json) -> str:
        """Has the package's own wallet sign a transfer, and not send it."""
        options = {
            "rpc-url": self.url,
            "from": key.address,
            "to": to,
            "value-nanm": amount,
            "data": memo,
            "valid-from": terms["valid_after"],
            "valid-until": terms["valid_until"],
            "secret-key-hex": key.secret,
            "public-key-hex": key.public,
            "alg-id": ML_DSA_65,
        }
        wallet = [Path(sys.executable).with_name("animica"), "tx", "send", "--emit-raw"]
        wallet += [f"--{name}={value}" for name, value in options.items()]
        done = subprocess.run(
            wallet, env=self.env, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout[done.stdout.index("{") :])["raw_transaction"]


class FollowingNode(Node):
    """It imports each block, as a node on a real network does. Such blocks hold no receipts."""

    def __init__(self, home: Path):
        super().__init__(home)
        # Otherwise it refuses the state root of its own templates.
        self.env["ANIMICA_FORK_STATE_COMMITMENT_HEIGHT"] = "1000000"
        self.restart(str(Path(__file__).with_name("node_with_receipts.py")))

    def restart(self, *args: str) -> None:
        self.kill()
        self.args = [sys.executable, *args]
        self.start()

    def mine(self, count: int = 1, to: str | None = None) -> None:
        for _ in range(count):
            block = self.call("miner.getBlockTemplate", {"address": to or self.miner})
            header, target = block["header"], int(block["target"], 16)
            nonce = next(
                it
                for it in numbers()
                if hash_candidate_header(header, nonce=it).digest_int <= target
            )
            sealed = build_submit_block_payload(block, nonce=nonce)
            assert self.call("miner.submitBlock", [sealed])["accepted"]


class Relay(Server):
    """Stands before a node. It notes each broadcast, and can lose it while it says that all is well."""

    def __init__(self, node: Node):
        self.node, self.is_losing = node, False
        self.broadcasts: list[str] = []
        super().__init__(self.answer)

    def answer(self, _: Message, request: Json) -> Answer:
        if request["method"] == "tx.sendRawTransaction":
            is_lost = self.is_losing
            self.broadcasts += request["params"]
            if is_lost:
                return 200, {"jsonrpc": "2.0", "id": request["id"], "result": "0x"}
        return http(self.node.url, request)
