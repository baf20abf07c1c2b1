"""Gives the real binaries input past each limit, under a memory cap. See docs/limits.md.

Usage: python3 fuzz/limits.py BIN_DIR
"""

import base64
import contextlib
import http.client
import http.server
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

KIB, MIB = 1 << 10, 1 << 20
CAP_BYTES = 256 * MIB
# The cap also counts the large stacks that the devnet reserves for the Soroban host.
DEVNET_CAP_BYTES = 768 * MIB
# Only a hang takes this long.
PATIENCE_SECONDS = 300
PAYEE = "GCAR62I7KWBM2JCY332WOV22GDTEHLBF5M2JICCYXEGE46TDVJKNF7P6"
MANIFEST_PATH = "/.well-known/stellar-agent-services.json"
DEEP = b'{"a":' * 20_000 + b"0" + b"}" * 20_000
BINARIES = Path(sys.argv[1]).resolve()
# Each thread's stack counts towards the cap, so their number is the same on any machine.
variables = {"PAY_TO": PAYEE, "TOKIO_WORKER_THREADS": "2"}
failures: list[str] = []


def report(case: str, started: float, expected: str, answer: str) -> None:
    holds = re.search(expected, answer, re.DOTALL)
    elapsed = (time.monotonic() - started) * 1000
    print(f"{'ok  ' if holds else 'FAIL'} {elapsed:6.0f} ms  {case}: {answer[:170]!r}")
    if not holds:
        failures.append(case)


def start(command: str, output: IO[bytes]) -> subprocess.Popen[bytes]:
    name, *arguments = command.split()
    cap = DEVNET_CAP_BYTES if name == "stellar-devnet" else CAP_BYTES
    capped = ["/bin/sh", "-c", f'ulimit -d {cap // KIB} && exec "$@"', "sh"]
    return subprocess.Popen(
        [*capped, BINARIES / name, *arguments],
        env=variables | {"HOME": str(Path.cwd())},
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
    )


def refuses(case: str, command: str, words: str) -> None:
    started = time.monotonic()
    with tempfile.TemporaryFile() as output:
        process = start(command, output)
        try:
            code = process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()
        output.seek(0)
        report(case, started, f"^exit [12]: .*({words})", f"exit {code}: {output.read().decode()}")


@contextlib.contextmanager
def serving(command: str) -> Iterator[str]:
    """The origin of a server, which must still be running at the end."""
    log = Path(tempfile.mkstemp(dir=".")[1])
    with log.open("wb") as output:
        process = start(f"{command} --json", output)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (ready := re.search(r'"(?:url|listening)":"http://([\d.:]+)', log.read_text())):
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{command} did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield ready[1]
        answers(f"{command.split()[0]} lives on", ready[1], "/healthz", None, "200")
    finally:
        process.kill()
        process.wait()


def answers(
    case: str,
    origin: str,
    path: str,
    body: bytes | Iterable[bytes] | None,
    expected: str,
    headers: dict[str, str] | None = None,
) -> None:
    started = time.monotonic()
    connection = http.client.HTTPConnection(origin, timeout=PATIENCE_SECONDS)
    usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection.connect()
    # A server may answer and hang up before the request is all sent.
    with contextlib.suppress(ConnectionError):
        connection.request("GET" if body is None else "POST", path, body, usual | (headers or {}))
    try:
        response = connection.getresponse()
        answer = f"{response.status} {response.read().decode()}"
    except (OSError, http.client.HTTPException) as error:
        answer = repr(error)
    connection.close()
    report(case, started, f"^{expected}", answer)


def endless() -> Iterator[bytes]:
    """Four times the cap."""
    return (b" " * (64 * KIB) for _ in range(4 * CAP_BYTES // (64 * KIB)))


def dense(size: int) -> bytes:
    """The JSON that takes most memory as a tree."""
    return b'{"a":[' + b'{"":0},' * (size // 7 - 2) + b"0]}"


def bounds_requests(name: str, origin: str, path: str, too_large: str = "413") -> None:
    answers(f"{name}, 1 GiB body", origin, path, endless(), too_large)
    answers(f"{name}, 200 KiB header", origin, path, b"{}", "431", {"X-Pad": "a" * 200 * KIB})
    answers(f"{name}, 20,000 levels", origin, path, DEEP, '(4|200 .*"error")')


class Provider(http.server.BaseHTTPRequestHandler):
    """Answers with far too much."""

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.writelines(endless())

    def log_message(self, format: str, *args: object) -> None:
        pass


def gateway_config(devnet: str, upstream: str, **more: object) -> dict[str, object]:
    service = {
        "name": "echo",
        "description": "Answers with its input.",
        "price": "0.01",
        "maxInputBytes": 10 * MIB,
        "inputSchema": {"type": "object", "properties": {"a": {"items": {"type": "string"}}}},
        "outputSchema": {"type": "object"},
        "upstream": {"url": upstream},
    }
    return {
        "baseUrl": "https://localhost",
        "network": "stellar:testnet",
        "payTo": PAYEE,
        "facilitator": f"http://{devnet}/facilitator",
        "rpcUrl": f"http://{devnet}/rpc",
        "listen": {"host": "127.0.0.1", "port": 0},
        "provider": {"name": "Echoes"},
        "services": [service],
    } | more


def check_gateway(devnet: str, upstream: str) -> None:
    config, jobs = Path("provider.config.json"), "/services/echo/jobs"
    config.write_text(json.dumps(gateway_config(devnet, upstream)))
    with serving("stellar-gateway serve --dev") as origin:
        bounds_requests("gateway", origin, jobs)
        answers("gateway, 10 MiB of wrong items", origin, jobs, dense(10 * MIB), "4.*invalid_input")
        payment = {"Payment-Signature": base64.b64encode(b"[" * 40_000).decode()}
        answers("gateway, nested payment", origin, jobs, b"{}", "40[02]", payment)
    limit = {"requests": 1, "windowSeconds": 3600}
    config.write_text(json.dumps(gateway_config(devnet, upstream, rateLimit=limit, store="./2")))
    with serving("stellar-gateway serve --dev") as origin:
        answers("gateway, within its rate", origin, jobs, b"{}", "402")
        answers("gateway, past its rate", origin, jobs, b"{}", "429")


def check_servers(devnet: str) -> None:
    bounds_requests("devnet", devnet, "/rpc", "(413|200 .*error)")
    bounds_requests("facilitator", devnet, "/facilitator/verify")
    Path("network.json").write_text('{"registration": {"rate_limit": 3}}')
    with serving("provider-network serve --config network.json --dev --port 0") as origin:
        providers = "/v1/provider-network/register"
        bounds_requests("network", origin, providers)
        answers("network, within its rate", origin, providers, dense(512 * KIB), "4(00|22)")
        answers("network, past its rate", origin, providers, b"{}", "429")
        bounds_requests("network MCP", origin, "/mcp")
        call = (
            b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t","arguments":%b}}'
        )
        answers("network MCP, 10 MiB of items", origin, "/mcp", call % dense(10 * MIB), "413")
        chain = b'{"":' * 99 + b"0" + b"}" * 99
        most = b'{"a":[%b]}' % b",".join([chain] * 999)
        answers("network MCP, just within its limit", origin, "/mcp", call % most, "(200|400)")


def check_commands(devnet: str, provider: str) -> None:
    with Path("huge").open("wb") as huge:
        huge.truncate(4 * CAP_BYTES)
    Path("a.json").write_bytes(DEEP)
    Path("a.yaml").write_text("openapi: 3.1.0\na: " + "[" * 20_000 + "]" * 20_000)
    laughs = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
    Path("b.yaml").write_text(f"openapi: 3.1.0\na0: &a0 x\n{laughs}")
    init = "provider-kit init --yes --config new.json --openapi"
    for name, command in {
        "gateway config": "stellar-gateway check --config",
        "network config": "provider-network serve --port 0 --dev --config",
        "OpenAPI": init,
        "delivery receipt": "provider-network receipt verify --keys a.json",
        "MCP token": "stellar-mcp-bridge --port 0 --dev --token-file",
    }.items():
        refuses(f"{name}, 1 GiB", f"{command} huge", r"(over|larger than) \d")
        if name != "MCP token":
            refuses(f"{name}, 20,000 levels", f"{command} a.json", "deep|recursion limit")
    refuses("OpenAPI, nested YAML", f"{init} a.yaml", "recursion limit")
    refuses("OpenAPI, YAML aliases", f"{init} b.yaml", "aliases repeat")
    refuses("OpenAPI, endless answer", f"{init} {provider}/openapi.json", "more than 33554432")
    Path("project").mkdir()
    Path("project/.env").symlink_to("../huge")
    Path("project/c.json").write_text(json.dumps(gateway_config(devnet, provider)))
    refuses(".env, 1 GiB", "stellar-gateway check --config project/c.json", "over")
    for name, command in {
        "wallet": "stellar-pay --dev services",
        "verifier": "verifier check --dev",
    }.items():
        refuses(
            f"{name}, endless manifest", f"{command} {provider}{MANIFEST_PATH}", "262144|256 KiB"
        )


def main() -> None:
    provider = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=provider.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{provider.server_port}"
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        serving("stellar-devnet --port 0 --channels 1") as devnet,
    ):
        variables["FACILITATOR_URL"] = f"http://{devnet}/facilitator"
        variables["STELLAR_RPC_URL"] = f"http://{devnet}/rpc"
        answers("devnet, a payee", devnet, f"/faucet?addr={PAYEE}", None, "200")
        check_gateway(devnet, url)
        check_servers(devnet)
        check_commands(devnet, url)
    if failures:
        sys.exit(f"not refused as documented: {'; '.join(failures)}")


main()
