"""Connects, refreshes and steps up with the official Python client, and prints what it saw.

The argument is the MCP URL. Each URL for the user's browser is printed on a line of its own.
"""

import asyncio
import json
import sys
from urllib.parse import parse_qsl

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth


async def open_url(url: str) -> None:
    print(url, flush=True)


async def main(url: str) -> None:
    exchanges: list[dict[str, str]] = []

    async def note(response: httpx2.Response) -> None:
        if response.url.path == "/oauth/token":
            await response.aread()
            exchanges.append(
                dict(parse_qsl(response.request.content.decode())) | response.json()
            )

    def watched_client() -> httpx2.AsyncClient:
        return httpx2.AsyncClient(event_hooks={"response": [note]})

    auth = BrowserAuth(
        "Python agent", open_url=open_url, http_client_factory=watched_client
    )
    async with Client(url, auth=auth) as client, httpx2.AsyncClient() as http:
        await client.call_tool("get_site", {})

        # With its access token gone, the client has to refresh.
        gone = {
            "client_id": exchanges[0]["client_id"],
            "token": exchanges[0]["access_token"],
        }
        await http.post(url.removesuffix("/mcp") + "/oauth/revoke", data=gone)
        await client.call_tool("get_site", {})

        asked = await client.call_tool(
            "request_permission", {"permission": "content:publish"}
        )
    grants = [exchange["grant_type"] for exchange in exchanges]
    print(json.dumps({"grants": grants, "result": asked.structured_content}))


asyncio.run(main(sys.argv[1]))
