"""Uses the `conformance` example with the official Python client, and prints what it saw.

The argument is the MCP URL, or the path of the program to run over stdio.
"""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters, stdio_client, types


async def give_name(_context: object, _params: object) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"name": "Ada"})


async def exercise(target: str, mode: str) -> tuple[str, dict[str, object]]:
    progress: list[float] = []

    async def note(done: float, _total: float | None, _message: str | None) -> None:
        progress.append(done)

    stdio = StdioServerParameters(command=target, args=["stdio"])
    server = target if target.startswith("http") else stdio_client(stdio)
    async with Client(server, mode=mode, elicitation_callback=give_name) as client:
        await client.list_tools()
        greeting = await client.call_tool("greet", {"name": "Grace"})
        asked = await client.call_tool("test_input_required_result_elicitation", {})
        await client.call_tool("test_tool_with_progress", {}, progress_callback=note)
        resource = await client.read_resource("test://template/7/data")
        return client.protocol_version, {
            "greeting": greeting.content[0].text,
            "asked": asked.content[0].text,
            "resource": json.loads(resource.contents[0].text)["id"],
            "progress": progress,
        }


async def main(target: str) -> None:
    print(json.dumps(dict([await exercise(target, mode) for mode in ("auto", "legacy")])))


asyncio.run(main(sys.argv[1]))
