"""A loop of its own making, in a program that has asyncio loaded too."""
import asyncio  # noqa: F401
import select
import sys
import time

poller = select.epoll()
poller.register(0)
poller.poll(0)
print("stalling")
time.sleep(float(sys.argv[1]))
poller.poll(0.01)
