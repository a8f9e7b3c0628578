"""Reads lines of "NAME MILLISECONDS", and stalls its loop in that way for about that long.

Each stall is a function whose line to blame ends in "culprit NAME". It runs in a scratch folder.
"""

import asyncio
import ctypes
import fcntl
import gc
import os
import select
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Callable


def soon(seconds: float, job: Callable[[], object]) -> None:
    threading.Timer(seconds, job).start()


def slow_server(seconds: float, family: int, address: str | tuple[str, int]) -> socket.socket:
    """Returns a connection to a server that takes so long to answer."""
    with socket.socket(family) as server:
        server.bind(address)
        server.listen()
        client = socket.socket(family)
        client.connect(server.getsockname())
        soon(seconds, server.accept()[0].close)
    return client


def back_off(seconds: float) -> None:
    time.sleep(seconds)  # culprit back_off


def doze(seconds: float) -> None:
    select.select([], [], [], seconds)  # culprit doze


def add_up(seconds: float) -> None:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        sum(range(100_000))  # culprit add_up


def query_cache(seconds: float) -> None:
    with slow_server(seconds, socket.AF_INET, ("127.0.0.1", 0)) as client:
        print(f"target 127.0.0.1:{client.getpeername()[1]}")
        client.recv(1)  # culprit query_cache


def call_service(seconds: float) -> None:
    with slow_server(seconds, socket.AF_INET, ("127.0.0.1", 0)) as client:
        print(f"target 127.0.0.1:{client.getpeername()[1]}")
        client.settimeout(30)
        client.recv(1)  # culprit call_service


def query_database(seconds: float) -> None:
    with slow_server(seconds, socket.AF_UNIX, "db.sock") as client:
        os.unlink("db.sock")
        client.recv(1)  # culprit query_database


def run_tool(seconds: float) -> None:
    subprocess.check_output(["sleep", str(seconds)])  # culprit run_tool


def shell_out(seconds: float) -> None:
    os.system(f"sleep {seconds}")  # culprit shell_out


def lock_file(seconds: float) -> None:
    holder = os.open("jobs.lock", os.O_CREAT)
    fcntl.flock(holder, fcntl.LOCK_EX)
    soon(seconds, lambda: os.close(holder))
    with open("jobs.lock") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # culprit lock_file


def await_thread(seconds: float) -> None:
    finished = threading.Event()
    soon(seconds, finished.set)
    finished.wait()  # culprit await_thread


def share_gil(seconds: float) -> None:
    soon(0, lambda: (time.sleep(0.01), ctypes.PyDLL(None).usleep(int(seconds * 1e6))))
    time.sleep(0.04)  # culprit share_gil


def save_row(seconds: float) -> None:
    holder = sqlite3.connect("rows.db", check_same_thread=False)
    holder.execute("begin exclusive")
    soon(seconds, holder.close)
    waiter = sqlite3.connect("rows.db", timeout=30)
    waiter.execute("begin exclusive")  # culprit save_row
    waiter.close()


def tidy_up(seconds: float) -> None:
    kept: list[list[int]] = [[] for _ in range(50_000)]
    until = time.monotonic() + seconds
    while kept and time.monotonic() < until:
        gc.collect()  # culprit tidy_up


async def small_job() -> None:
    add_up(0.001)


async def serve() -> None:
    commands = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(commands), sys.stdin)
    await asyncio.sleep(0.005)
    print("ready")
    async for line in commands:
        name, ms = line.decode().split()[:2]
        if name == "stop":
            return
        if name == "many_tasks":
            await asyncio.gather(*(small_job() for _ in range(int(ms))))
        else:
            globals()[name](int(ms) / 1000)
        await asyncio.sleep(0.005)
        print("done", line.decode().strip())


if sys.argv[1:] == ["uvloop"]:
    import uvloop

    loop: asyncio.AbstractEventLoop = uvloop.new_event_loop()
else:
    loop = asyncio.new_event_loop()
loop.run_until_complete(serve())
back_off(0.4)  # The loop has stopped, with its poller open.
