"""Stalls a uvloop loop in three phases, after a first loop that is asyncio's own."""
import asyncio
import socket
import time


def stall() -> None:
    time.sleep(0.15)


async def main() -> None:
    loop = asyncio.get_running_loop()
    await asyncio.sleep(0.5)
    loop.call_later(0.01, stall)
    await asyncio.sleep(0.25)
    loop.call_soon(stall)
    await asyncio.sleep(0.25)
    ours, theirs = socket.socketpair()
    loop.add_reader(ours, lambda: (loop.remove_reader(ours), stall()))
    theirs.send(b"x")
    await asyncio.sleep(0.25)


asyncio.run(asyncio.sleep(0.3))
uvloop = __import__("uvloop")
with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
    runner.run(main())
