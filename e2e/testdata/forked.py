"""Idle children, forked from a callback, that have their parent's loop on their stacks."""
import asyncio
import concurrent.futures
import multiprocessing

forking = multiprocessing.get_context("fork")
pool = concurrent.futures.ProcessPoolExecutor(1, forking)


def own_loop() -> None:
    asyncio.run(asyncio.sleep(60))


async def fork() -> None:
    await asyncio.get_running_loop().run_in_executor(pool, abs, 1)
    forking.Process(target=own_loop).start()


async def rest() -> None:
    await asyncio.sleep(0.2)
    print("ready")
    await asyncio.sleep(60)


asyncio.run(fork())
asyncio.run(rest())
