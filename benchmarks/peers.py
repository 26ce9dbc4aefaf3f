"""The programs that plait is measured against. Each end is one process:

    python -m benchmarks.peers KIND serve HOST PORT
    python -m benchmarks.peers KIND run HOST PORT SECONDS

Streams move 1 MiB at a time over a 64 MiB buffer, as ``plait perf write`` does. Whichever end can
see what arrived prints the result as JSON.
"""

import contextlib
import json
import socket
import sys
import time
from typing import Any

import numpy as np

MESSAGE, BUFFER = 1 << 20, 64 << 20
SEGMENT, SEGMENTS = 4160, 15
UDP_SEGMENT, UDP_GRO, IPPROTO_MPTCP = 103, 104, 262
PATIENCE = 20

Address = tuple[str, int]
Result = dict[str, Any]


def new_buffer() -> memoryview:
    return np.ones(BUFFER, np.uint8).data  # allocated as plait's is, on huge pages if it can be


def stream_socket(kind: str) -> socket.socket:
    """`kind` is tcp or mptcp, and may name a congestion control: ``mptcp-bbr``."""
    protocol, _, control = kind.partition("-")
    sock = socket.socket(proto=IPPROTO_MPTCP if protocol == "mptcp" else 0)
    if control:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, control.encode())
    return sock


def accept(kind: str, address: Address) -> tuple[socket.socket, socket.socket]:
    server = stream_socket(kind)  # MPTCP's later subflows need it to stay open
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind(("", address[1]) if kind.startswith("mptcp") else address)
    server.listen()
    server.settimeout(PATIENCE)
    print("ready", flush=True)
    return server, server.accept()[0]


def serve_stream(kind: str, address: Address) -> Result:
    buffer, times, received = new_buffer(), [], 0
    server, sock = accept(kind, address)
    with server, sock, contextlib.suppress(ConnectionError):
        start = time.perf_counter()
        while size := sock.recv_into(buffer[received % BUFFER :][: MESSAGE - received % MESSAGE]):
            received += size
            if received % MESSAGE == 0:
                times.append(time.perf_counter())
    return {
        "goodput_gbps": 8 * received / (time.perf_counter() - start) / 1e9,
        "longest_stall_ms": 1e3 * float(np.diff(times).max(initial=0)),
    }


def run_stream(kind: str, address: Address, seconds: float) -> None:
    buffer, offset = new_buffer(), 0
    with stream_socket(kind) as sock:
        sock.connect(address)
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            sock.sendall(buffer[offset : offset + MESSAGE])
            offset = (offset + MESSAGE) % BUFFER


def serve_udp(address: Address) -> Result:
    """The ceiling: no headers, no CRC, no acknowledgments, and the kernel copies into place."""
    buffer, received = new_buffer(), 0
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
        sock.setsockopt(socket.SOL_UDP, UDP_GRO, 1)
        sock.bind(address)
        print("ready", flush=True)
        sock.recv(1)
        start = time.perf_counter()
        while (size := sock.recv_into(buffer[received % (BUFFER - 65536) :])) > 1:
            received += size
        return {"goodput_gbps": 8 * received / (time.perf_counter() - start) / 1e9}


def run_udp(address: Address, seconds: float) -> None:
    buffer, size = new_buffer(), SEGMENT * SEGMENTS
    batches = [buffer[start : start + size] for start in range(0, BUFFER - size, size)]
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.setsockopt(socket.SOL_UDP, UDP_SEGMENT, SEGMENT)
        sock.connect(address)
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            for batch in batches:
                sock.send(batch)
        with contextlib.suppress(ConnectionRefusedError):
            for _ in range(100):  # the end mark, until one gets through
                sock.send(b".")
                time.sleep(0.001)


def serve_ping(address: Address) -> None:
    server, sock = accept("tcp", address)
    with server, sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while message := sock.recv(8):
            sock.send(message)


def run_ping(address: Address, seconds: float) -> Result:
    times, message = [], bytes(8)
    with socket.create_connection(address) as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            sock.send(message)
            sock.recv(8)
            times.append(time.perf_counter() - start)
    percentiles = np.percentile(times, [50, 99, 99.9]) * 1e6
    return dict(zip(("p50_us", "p99_us", "p999_us"), percentiles.tolist(), strict=True))


def main(kind: str, role: str, host: str, port: str, seconds: str = "0") -> None:
    address, duration = (host, int(port)), float(seconds)
    if kind == "udp":
        result = serve_udp(address) if role == "serve" else run_udp(address, duration)
    elif kind == "ping":
        result = serve_ping(address) if role == "serve" else run_ping(address, duration)
    elif role == "serve":
        result = serve_stream(kind, address)
    else:
        result = run_stream(kind, address, duration)
    if result:
        print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
