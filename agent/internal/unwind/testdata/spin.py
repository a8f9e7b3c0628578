"""Holds its loop for ever in the way that its argument names.

A comment "at NAME" marks the line on which the function NAME is to be found.
"""

import asyncio
import gc
import sys
import threading
import time


def ready() -> None:
    print("thread", threading.get_native_id(), flush=True)


def square(n: int) -> int:
    return n * n


def crunch() -> None:
    total = 0
    while total >= 0:
        total = sum(map(square, range(5000)))  # at crunch


def nap() -> None:
    seconds = 1e6

    time.sleep(seconds)  # at nap


class Lagerbestände:
    def zählen(self) -> None:
        self.數える()  # at Lagerbestände.zählen

    def 數える(self) -> None:
        self.𠀀()  # at Lagerbestände.數える

    def 𠀀(self) -> None:
        nap()  # at Lagerbestände.𠀀


def descend(depth: int) -> int:
    return descend(depth - 1) if depth else nap() or 0  # at descend


def collect() -> None:
    kept: list[list[int]] = [[] for _ in range(300_000)]
    while kept:
        gc.collect()  # at collect


async def serve(way: str) -> None:
    await asyncio.sleep(0.001)
    ways = {"crunch": crunch, "nap": nap, "collect": collect, "unicode": Lagerbestände().zählen}
    ready()
    ways.get(way, lambda: descend(800))()  # at serve


if sys.argv[2:] == ["uvloop"]:
    import uvloop

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(serve(sys.argv[1]))
elif sys.argv[2:] == ["thread"]:
    thread = threading.Thread(target=asyncio.run, args=[serve(sys.argv[1])])
    thread.start()
    thread.join()
else:
    asyncio.run(serve(sys.argv[1]))
