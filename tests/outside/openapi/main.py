"""Starts `abi dev` and a seller, tours the API, and then lets schemathesis loose. See `run`."""

import copy
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import requests
from schemathesis.cli import schemathesis as cli
from schemathesis.core.failures import FailureGroup

import hooks
import record
import seller
import strict
from api import LISTEN, URL, Api, Json
from tour import Tour

CONFIG = Path(__file__).resolve().with_name("schemathesis.toml")
# How many operations must serve a generated case: all but the stream, and /openapi.json, which
# schemathesis leaves out. Every one must serve the tour.
FLOOR = 78


@contextmanager
def abi_dev() -> Iterator[None]:
    command = [os.environ["ABI"], "dev", "--listen", LISTEN]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            # Its banner comes once the demo sellers are listed.
            assert server.stdout and server.stdout.readline(), "abi dev did not start"
            yield
            assert server.poll() is None, "abi dev has stopped"
        finally:
            server.terminate()


def first_event(document: Json) -> str:
    """The stream never ends, so it is checked here and not by schemathesis."""
    answers = document["paths"]["/v1/stream"]["get"]["responses"]
    with requests.get(f"{URL}/v1/stream", stream=True, timeout=10) as response:
        assert response.headers["content-type"] in answers[str(response.status_code)]["content"]
        event = next(response.iter_content(None)).decode()
    assert "event: ready" in event, event
    return event


def check_that_a_wrong_document_fails(document: Json) -> None:
    for fields in ({"ok": {"type": "string"}}, {"other": {"type": "boolean"}}):
        wrong = copy.deepcopy(document)
        wrong["components"]["schemas"]["Liveness"]["properties"] = fields
        try:
            Api(wrong)("health")
        except FailureGroup:
            continue
        sys.exit(f"/health passed with the fields {fields}")


def main(arguments: list[str]) -> None:
    document = requests.get(f"{URL}/openapi.json", timeout=10).json()
    names = {it["operationId"] for it in strict.operations(document)}
    api = Api(document)
    tour, event = Tour(api), first_event(document)
    if missed := names - {*api.examples, "streamEvents"}:
        sys.exit(f"the tour leaves out {sorted(missed)}")
    if arguments == ["--record"]:
        record.write(api.examples, event)
        return
    examples = strict.check_examples(document)
    check_that_a_wrong_document_fails(document)

    hooks.install(tour)
    run = ["run", f"{URL}/openapi.json"]
    try:
        cli.main(["--config-file", str(CONFIG), *run, *arguments])
    except SystemExit as ended:
        print(
            f"{examples} examples fit their schemas. All {len(names)} operations served the tour."
        )
        print(
            f"{hooks.cases.total()} generated cases; {len(hooks.served)} operations gave one a 2xx or 402."
        )
        print("These did not:", *sorted(names - hooks.served))
        if ended.code:
            raise
    if not arguments and len(hooks.served) < FLOOR:
        sys.exit(f"that is fewer than {FLOOR}")


if __name__ == "__main__":
    if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        sys.exit(f"this needs a network with only lo, and sees {interfaces}; start it with ./run")
    seller.start()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), abi_dev():
        main(sys.argv[1:])
