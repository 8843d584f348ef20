// The official TypeScript and Python clients, on both transports, against the `conformance` example.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { promisify } from "node:util";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as FirstClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as FirstStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as FirstHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { defer, example, PYTHON, start } from "./support/process.ts";

const STDIO = { command: example("conformance"), args: ["stdio"] };
const INFO = { name: "outside-test", version: "1" };
const capabilities = { elicitation: {} };
const giveName = (): { action: "accept"; content: { name: string } } => ({ action: "accept", content: { name: "Ada" } });

const mcpUrl = async (t: TestContext): Promise<URL> => new URL(`${(await start(t, example("conformance"), [])).url}/mcp`);

async function exercise(client: Client | FirstClient): Promise<void> {
  assert.ok((await client.listTools()).tools.some((tool) => tool.name === "greet"));
  const greeting = await client.callTool({ name: "greet", arguments: { name: "Grace" } });
  assert.deepEqual(greeting.content, [{ type: "text", text: "Hello, Grace!" }]);
  assert.equal((await client.callTool({ name: "greet", arguments: {} })).isError, true);

  const asked = await client.callTool({ name: "test_input_required_result_elicitation", arguments: {} });
  assert.deepEqual(asked.content, [{ type: "text", text: "Hello, Ada!" }]);

  const { contents } = await client.readResource({ uri: "test://template/7/data" });
  assert.equal(JSON.parse((contents[0] as { text: string }).text).id, "7");
  const { messages } = await client.getPrompt({ name: "test_prompt_with_arguments", arguments: { arg1: "a", arg2: "b" } });
  assert.deepEqual(messages[0]?.content, { type: "text", text: "Prompt with arguments: arg1='a', arg2='b'" });
}

for (const transport of ["http", "stdio"]) {
  for (const [mode, revision] of [["auto", "2026-07-28"], ["legacy", "2025-11-25"]] as const) {
    test(`TypeScript client 2 on ${transport}, under ${revision}`, async (t) => {
      const client = new Client(INFO, { capabilities, versionNegotiation: { mode } });
      client.setRequestHandler("elicitation/create", giveName);
      await client.connect(transport === "http" ? new StreamableHTTPClientTransport(await mcpUrl(t)) : new StdioClientTransport(STDIO));
      defer(t, () => client.close());
      assert.equal(client.getNegotiatedProtocolVersion(), revision);
      await exercise(client);

      const seen: number[] = [];
      await client.callTool({ name: "test_tool_with_progress", arguments: {} }, { onprogress: ({ progress }) => seen.push(progress) });
      assert.deepEqual(seen, [0, 50, 100]);
    });
  }

  test(`TypeScript SDK 1 on ${transport}`, async (t) => {
    const client = new FirstClient(INFO, { capabilities });
    client.setRequestHandler(ElicitRequestSchema, giveName);
    await client.connect(transport === "http" ? new FirstHttp(await mcpUrl(t)) : new FirstStdio(STDIO));
    defer(t, () => client.close());
    await exercise(client);
  });

  test(`Python client on ${transport}`, async (t) => {
    const target = transport === "http" ? (await mcpUrl(t)).href : STDIO.command;
    const { stdout } = await promisify(execFile)(PYTHON, [join(import.meta.dirname, "python_client.py"), target]);
    const run = { greeting: "Hello, Grace!", asked: "Hello, Ada!", resource: "7", progress: [0, 50, 100] };
    assert.deepEqual(JSON.parse(stdout), { "2026-07-28": run, "2025-11-25": run });
  });
}
