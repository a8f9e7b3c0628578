"""An asyncio program that answers as puppet.c does."""
import asyncio
import os
import sys
import time

count = 0


async def serve() -> int:
    """Serves commands until one ends the loop, and returns for how many milliseconds."""
    global count
    loop = asyncio.get_running_loop()
    while True:
        readable = asyncio.Event()
        loop.add_reader(0, readable.set)
        await readable.wait()
        loop.remove_reader(0)
        name, number = (os.read(0, 100).decode() or "exit 0").split()
        start = time.time()
        if name == "sleep":
            time.sleep(int(number) / 1000)  # noqa: ASYNC251
        while name == "spin" and time.time() < start + int(number) / 1000:
            await asyncio.sleep(0)
        if name == "exit":
            os._exit(0)
        count += 1
        print(f"done {count}: {start * 1000} {(time.time() - start) * 1000}")
        if name == "leave":
            return int(number)


print("ready", os.getpid())
while True:
    if sys.argv[1:] == ["keep-open"]:
        pause = asyncio.get_event_loop_policy().get_event_loop().run_until_complete(serve())
    else:
        pause = asyncio.run(serve())
    time.sleep(pause / 1000)
