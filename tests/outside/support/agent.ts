// The official TypeScript client, connected the way a person connects it: through their browser.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";
import {
  Client,
  type OAuthClientProvider,
  type OAuthDiscoveryState,
  type StoredOAuthClientInformation,
  type StoredOAuthTokens,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";
import type { Page } from "playwright-core";

import { press, signIn } from "./browser.ts";
import { defer } from "./process.ts";

/** What the client keeps between requests. */
export class Credentials implements OAuthClientProvider {
  readonly redirectUrl: string;
  readonly clientMetadata;
  /** Where the client last wanted to send its user. */
  authorizationUrl?: URL;
  held: { client?: StoredOAuthClientInformation; tokens?: StoredOAuthTokens; verifier?: string; discovery?: OAuthDiscoveryState } = {};

  constructor(name: string, redirectUrl: string) {
    this.redirectUrl = redirectUrl;
    this.clientMetadata = {
      client_name: name,
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      token_endpoint_auth_method: "none",
    };
  }

  clientInformation = (): StoredOAuthClientInformation | undefined => this.held.client;
  saveClientInformation = (client: StoredOAuthClientInformation): void => void (this.held.client = client);
  tokens = (): StoredOAuthTokens | undefined => this.held.tokens;
  saveTokens = (tokens: StoredOAuthTokens): void => void (this.held.tokens = tokens);
  codeVerifier = (): string => this.held.verifier ?? "";
  saveCodeVerifier = (verifier: string): void => void (this.held.verifier = verifier);
  discoveryState = (): OAuthDiscoveryState | undefined => this.held.discovery;
  saveDiscoveryState = (discovery: OAuthDiscoveryState): void => void (this.held.discovery = discovery);
  redirectToAuthorization = (url: URL): void => void (this.authorizationUrl = url);
}

export interface Consent {
  /** Who signs in, if the browser is not signed in already. */
  email?: string;
  /** The permissions to tick, beside those that start ticked. */
  tick?: string[];
  /** The agent's name. */
  name?: string;
}

/** Goes through sign-in and consent at `url`, and gives the parameters that the browser returns with. */
export async function consent(page: Page, url: URL | undefined, { email, tick = [] }: Consent): Promise<URLSearchParams> {
  assert.ok(url, "the client did not ask for authorization");
  await page.goto(url.href);
  if (email !== undefined) await signIn(page, email);
  for (const permission of tick) await page.check(`[name=permission][value="${permission}"]`);
  await press(page, "Connect");
  await page.waitForURL((now) => now.pathname.endsWith("/callback"));
  return new URL(page.url()).searchParams;
}

/** A loopback address for the browser to return to. With `onward`, it redirects there in turn. */
export async function callbackUrl(t: TestContext, onward?: string): Promise<string> {
  const server = createServer((request, response) => {
    if (onward !== undefined) response.writeHead(302, { location: `${onward}?${request.url?.split("?")[1]}` });
    response.end("Connected.");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  defer(t, () => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/callback`;
}

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- each tool has a result of its own
export type Result = any;

/** A tool's structured result. Fails if the tool reports an error. */
export async function call(client: Client, name: string, args: Record<string, unknown> = {}): Promise<Result> {
  const result = await client.callTool({ name, arguments: args });
  assert.ok(!result.isError, `${name}: ${JSON.stringify(result.content)}`);
  return result.structuredContent;
}

export interface Agent {
  client: Client;
  transport: StreamableHTTPClientTransport;
  credentials: Credentials;
}

/** Connects a client that is given only the MCP URL. */
export async function connectAgent(t: TestContext, site: string, page: Page, how: Consent = {}): Promise<Agent> {
  const credentials = new Credentials(how.name ?? "Test agent", await callbackUrl(t));
  const fresh = (): Agent => ({
    client: new Client({ name: "outside-test", version: "1" }, { versionNegotiation: { mode: "auto" } }),
    transport: new StreamableHTTPClientTransport(new URL(`${site}/mcp`), { authProvider: credentials }),
    credentials,
  });
  const first = fresh();
  await assert.rejects(first.client.connect(first.transport), UnauthorizedError);
  await first.transport.finishAuth(await consent(page, credentials.authorizationUrl, how));

  const agent = fresh();
  await agent.client.connect(agent.transport);
  defer(t, () => agent.client.close());
  // With the list at hand, the client checks each result against its tool's output schema.
  await agent.client.listTools();
  return agent;
}
