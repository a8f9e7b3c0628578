"""A loop of its own making, in a program that has asyncio loaded too."""
import asyncio  # noqa: F401
import select
import time

poller = select.epoll()
poller.poll(0)
time.sleep(0.3)
poller.poll(0.01)
