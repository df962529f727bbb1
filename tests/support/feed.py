"""Reads the dashboard's WebSocket."""

import asyncio
import json


async def frame(ws, kind):
    while (found := json.loads(await asyncio.wait_for(ws.read_message(), 60)))["type"] != kind:
        pass
    return found
