"""A suite for pytest-asyncio. BLOCK_MS plants a block of so much CPU time in it."""

import asyncio
import importlib
import os
import time

import pytest


def total(prices):
    end = time.thread_time() + float(os.environ.get("BLOCK_MS", "0")) / 1000
    any(sum(range(10_000)) < 0 for _ in iter(lambda: time.thread_time() < end, False))  # culprit
    return sum(prices)


@pytest.mark.asyncio
async def test_adds_prices():
    assert total([1, 2]) == 3


@pytest.mark.asyncio
async def test_waits():
    await asyncio.sleep(0.02)


@pytest.mark.asyncio
async def test_loads_on_first_use():
    await asyncio.sleep(0.01)
    for name in ["pip._internal.commands.install", "pygments.lexers.lisp", "xmlrpc.server"]:
        assert importlib.import_module(name)
