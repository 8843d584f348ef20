// Single sign-on through a real OpenID Connect provider on loopback.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test, type TestContext } from "node:test";
import Provider from "oidc-provider";
import type { Page } from "playwright-core";

import { call, connectAgent } from "./support/agent.ts";
import { openPage, press, signIn } from "./support/browser.ts";
import { defer, type Env, freePort, Install, PASSWORD } from "./support/process.ts";

const ADMIN = "admin@example.com";

interface Person {
  sub: string;
  email: string;
  email_verified?: boolean;
}

interface Site {
  install: Install;
  url: string;
  page: Page;
  /** Makes the browser a fresh one, whose user the provider knows as `person`. */
  become: (person: Person) => Promise<void>;
}

async function start(t: TestContext, env: Env = {}): Promise<Site> {
  const [port, listen] = [await freePort(), `127.0.0.1:${await freePort()}`];
  const issuer = `http://localhost:${port}`;
  let present: Person;
  const provider = new Provider(issuer, {
    clients: [{ client_id: "mandate", client_secret: "shared secret", redirect_uris: [`http://${listen}/panel/oidc/callback`] }],
    claims: { email: ["email", "email_verified"] },
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    findAccount: (_: unknown, accountId: string) => ({ accountId, claims: () => ({ email_verified: true, ...present }) }),
  });
  const handle = provider.callback();
  const server = createServer(async (request, response) => {
    if (!request.url?.startsWith("/interaction/")) return handle(request, response);
    const grant = new provider.Grant({ accountId: present.sub, clientId: "mandate" });
    grant.addOIDCScope("openid email");
    await provider.interactionFinished(request, response, { login: { accountId: present.sub }, consent: { grantId: await grant.save() } });
  }).listen(port, "127.0.0.1");
  await once(server, "listening");
  defer(t, () => server.close().closeAllConnections());

  const install = new Install(t, { MANDATE_OIDC_ISSUER: issuer, MANDATE_OIDC_CLIENT_ID: "mandate", MANDATE_OIDC_CLIENT_SECRET: "shared secret", ...env });
  install.addUser(ADMIN, "admin");
  const page = await openPage(t);
  const become = (person: Person): Promise<void> => ((present = person), page.context().clearCookies());
  return { install, url: (await install.serve({ MANDATE_LISTEN: listen })).url, page, become };
}

/** Signs in through the provider, and gives the text of the page that follows. */
async function signOn({ url, page, become }: Site, person: Person): Promise<string> {
  await become(person);
  await page.goto(`${url}/panel/account`);
  await page.getByRole("link", { name: "Use single sign-on" }).click();
  await page.waitForURL((now) => now.pathname !== "/panel/login");
  return page.innerText("main");
}

test("an account is linked by issuer and subject, never by its address", async (t) => {
  const site = await start(t);
  const { url, page } = site;
  assert.match(await signOn(site, { sub: "1", email: "stranger@example.com" }), /No account here is linked/);
  assert.match(await signOn(site, { sub: "2", email: ADMIN }), /No account here is linked/);

  await page.goto(`${url}/panel/account`);
  await signIn(page, ADMIN);
  await page.locator("form", { hasText: "Single sign-on" }).getByLabel("Current password").fill(PASSWORD);
  await press(page, "Link");
  await page.getByText("You can now use single sign-on").waitFor();

  assert.match(await signOn(site, { sub: "3", email: ADMIN }), /No account here is linked/);
  assert.match(await signOn(site, { sub: "2", email: "renamed@example.com" }), /admin@example.com/);
  const { client } = await connectAgent(t, url, page);
  assert.match(JSON.stringify(await call(client, "get_site")), /admin@example.com/);

  await page.goto(`${url}/panel/account`);
  await page.locator("form", { hasText: "Single sign-on" }).getByLabel("Current password").fill(PASSWORD);
  await press(page, "Unlink");
  await assert.rejects(call(client, "get_site"));
  assert.match(await signOn(site, { sub: "2", email: ADMIN }), /No account here is linked/);
});

test("a new password removes a link that was made with the old one", async (t) => {
  const [site, intruder] = [await start(t), { sub: "9", email: "intruder@example.com" }];
  await site.become(intruder);
  await site.page.goto(`${site.url}/panel/account`);
  await signIn(site.page, ADMIN);
  await site.page.locator("form", { hasText: "Single sign-on" }).getByLabel("Current password").fill(PASSWORD);
  await press(site.page, "Link");
  await site.page.getByText("You can now use single sign-on").waitFor();

  site.install.run(["user", "password", ADMIN, "--password-stdin"], "a password of the owner's");
  assert.match(await signOn(site, intruder), /No account here is linked/);
});

test("a stranger gets an account only if asked for, with a verified address that is free", async (t) => {
  const site = await start(t, { MANDATE_OIDC_NEW_USER_ROLE: "viewer" });
  assert.match(await signOn(site, { sub: "1", email: "new@example.com", email_verified: false }), /No account here/);
  assert.match(await signOn(site, { sub: "2", email: ADMIN }), /No account here/);
  assert.match(await signOn(site, { sub: "3", email: "New@example.com" }), /new@example.com\s+Viewer/);
  assert.equal(JSON.parse(site.install.run(["user", "list", "--json"])).length, 2);
});

test("an answer with another state or nonce, or in another browser, signs nobody in", async (t) => {
  const { url, page, become } = await start(t, { MANDATE_OIDC_NEW_USER_ROLE: "viewer" });
  const departure = async (): Promise<URL> => {
    await become({ sub: "1", email: "new@example.com" });
    return new URL((await page.request.get(`${url}/panel/oidc`, { maxRedirects: 0 })).headers().location ?? "");
  };
  for (const [parameter, refusal] of [["state", /not started in this browser/], ["nonce", /Single sign-on failed/]] as const) {
    const link = await departure();
    link.searchParams.set(parameter, "another");
    await page.goto(link.href);
    assert.match(await page.innerText("main"), refusal);
  }
  const link = await departure();
  await page.context().clearCookies();
  await page.goto(link.href);
  assert.match(await page.innerText("main"), /not started in this browser/);
});
