"""Usage: nixl_reader.py UCX_TRANSPORTS THREADS

NIXL's side of bench_nixl.c: one agent reads blocks from an agent in a second process. The two exchange their metadata
through a pipe, so neither needs a listener or etcd. THREADS is the size of the thread pool that NIXL divides a large
batch among, or 0 for none."""

import multiprocessing
import os
import sys
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from nixl_cu12 import nixl_agent, nixl_agent_config
from protocol import serve

REGION_BYTES = 256 << 20


def source_bytes() -> Any:
    return np.random.default_rng(1).integers(0, 1 << 64, REGION_BYTES // 8, np.uint64)


def start_agent(name: str, region: Any, **settings: Any) -> Any:
    config = nixl_agent_config(backends=["UCX"], enable_listen_thread=False, capture_telemetry=False, **settings)
    agent = nixl_agent(name, config)
    agent.register_memory([(region.ctypes.data, region.nbytes, 0, "")], "DRAM")
    return agent


def hold_source(pipe: Connection) -> None:
    source = source_bytes()
    agent = start_agent("source", source, enable_prog_thread=True)
    pipe.send((agent.get_agent_metadata(), source.ctypes.data))
    pipe.poll(None)  # This returns when the reader has gone.


class Reader:
    def __init__(self, metadata: bytes, source_address: int, threads: int) -> None:
        self.expected = source_bytes()
        self.region = np.ones_like(self.expected)
        self.source_address = source_address
        self.agent = start_agent("reader", self.region, enable_prog_thread=False, num_threads=threads)
        self.source_name = self.agent.add_remote_agent(metadata)

    def describe_blocks(self, agent_name: Any, address: int) -> Any:
        blocks = np.zeros((REGION_BYTES // self.block_bytes, 3), np.uint64)
        blocks[:, 0] = np.arange(address, address + REGION_BYTES, self.block_bytes)
        blocks[:, 1] = self.block_bytes
        return self.agent.prep_xfer_dlist(agent_name, blocks, "DRAM")

    def prepare(self) -> None:
        """Describes every block of both regions once, as a server does for its KV cache. This is not timed."""
        numbers = np.fromfile("blocks", np.int32)
        self.block_bytes = int(numbers[0])
        self.to_blocks, self.from_blocks = np.split(numbers[1:], 2)
        self.local = self.describe_blocks("NIXL_INIT_AGENT", self.region.ctypes.data)
        self.remote = self.describe_blocks(self.source_name, self.source_address)

    def read(self) -> None:
        request = self.agent.make_prepped_xfer("READ", self.local, self.to_blocks, self.remote, self.from_blocks)
        state = self.agent.transfer(request)
        while state == "PROC":
            state = self.agent.check_xfer_state(request)
        if state != "DONE":
            sys.exit(f"NIXL's transfer ended as {state}")
        request.release()

    def verify_and_clear(self) -> None:
        got, expected = (region.reshape(-1, self.block_bytes // 8) for region in (self.region, self.expected))
        if not np.array_equal(got[self.to_blocks], expected[self.from_blocks]):
            sys.exit("NIXL gave wrong bytes")
        self.region.fill(1)


def main(transports: str, threads: str) -> None:
    # The benchmark stops and continues both processes as one group.
    os.setpgid(0, 0)
    os.environ.pop("NIXL_ETCD_ENDPOINTS", None)
    os.environ.update(UCX_TLS=transports, UCX_NET_DEVICES="lo", NIXL_TELEMETRY_ENABLE="n")
    processes = multiprocessing.get_context("spawn")
    pipe, other_end = processes.Pipe()
    processes.Process(target=hold_source, args=(other_end,), daemon=True).start()
    other_end.close()
    reader = Reader(*pipe.recv(), threads=int(threads))
    serve({b"p": reader.prepare, b"l": reader.read, b"v": reader.verify_and_clear})


if __name__ == "__main__":
    main(*sys.argv[1:])
