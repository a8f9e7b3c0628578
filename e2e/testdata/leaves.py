"""Runs a loop that blocks once, works after it has stopped, and runs it again if it can be."""
import asyncio
import sys
import threading
import time


def block() -> None:
    time.sleep(0.3)  # culprit


def run_twisted() -> None:
    from twisted.internet import reactor

    reactor.callLater(0.4, block)
    reactor.callLater(0.8, reactor.stop)
    reactor.run()
    time.sleep(0.5)


def run_asyncio() -> None:
    loop = asyncio.new_event_loop()
    loop.run_until_complete(asyncio.sleep(0.4))
    time.sleep(1.4)
    loop.call_later(0.05, block)
    loop.run_until_complete(asyncio.sleep(0.4))


def run_in_thread() -> None:
    threading.Thread(target=run_asyncio).start()


globals()["run_" + sys.argv[1]]()
