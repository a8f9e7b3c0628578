"""Start-up that takes long with a uvloop at hand, whose first callback then stalls."""

import asyncio
import os
import sys
import time

import uvloop


async def first():
    start = time.time()
    time.sleep(0.4)  # noqa: ASYNC251
    print("done 1:", start * 1e3, (time.time() - start) * 1e3, flush=True)


print("ready", os.getpid(), flush=True)
loop = uvloop.new_event_loop()
if sys.argv[1] == "again":
    loop.run_until_complete(asyncio.sleep(0.05))
time.sleep(0.3)
loop.run_until_complete(first())
loop.close()
