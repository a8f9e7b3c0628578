"""Holds its loop in the way that its argument names."""
import asyncio
import contextlib
import os
import sqlite3
import sys
import tempfile


def read_child() -> None:
    os.popen("sleep 0.4").read()


def save_order() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(sqlite3.OperationalError):
        holder = sqlite3.connect(f"{folder}/orders.db", isolation_level=None)
        holder.executescript("create table orders (id); begin immediate")
        sqlite3.connect(f"{folder}/orders.db", timeout=0.5).execute("insert into orders values (1)")


async def main() -> None:
    await asyncio.sleep(0.4)
    globals()[sys.argv[1]]()
    await asyncio.sleep(0.05)


asyncio.run(main())
