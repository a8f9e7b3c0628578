"""Serves FastAPI behind a middleware. For each line "/PATH MS #N" of its input, it makes one request that stalls."""

import asyncio
import functools
import socket
import sys
import time

import uvicorn
from fastapi import FastAPI


class Slow:
    """Blocks whoever tries to make a dict of it, with no frame of its own."""

    keys = None


class RequestId:
    def __init__(self, app) -> None:
        self.app = app

    async def __call__(self, scope, receive, send) -> None:
        if scope["path"] == "/middleware":
            Slow.keys()  # culprit RequestId.__call__
        await self.app(scope, receive, send)


app = FastAPI()
app.add_middleware(RequestId)


@app.get("/passed")
async def list_orders():
    return Slow()


async def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off"))
    serving = asyncio.create_task(server.serve([listener]))
    print("ready", flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        path, ms, _ = line.split()
        Slow.keys = staticmethod(functools.partial(time.sleep, int(ms) / 1000))
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        await reader.read()
        writer.close()
        print("done", line, end="", flush=True)
    server.should_exit = True
    await serving


asyncio.run(main())
