// An owner at the approval page: `node owner.js SCENARIO`, with LINK and OWNER_SECRET set.

import assert from "node:assert/strict";
import { Keypair, Networks } from "@stellar/stellar-sdk";
import { LIBRARY, faults, installExtension, launch, profile, screenshot, sign } from "./browser.js";

/** @import { Page } from "playwright-core" */

const link = process.env.LINK ?? "";
const owner = Keypair.fromSecret(process.env.OWNER_SECRET ?? "");
const browser = await launch();

/** @type {(page: Page, name: string) => Promise<void>} */
const press = (page, name) => page.getByRole("button", { name }).click();

/** @type {(page: Page, text: string) => Promise<void>} */
const sees = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();

/** @param {import("playwright-core").BrowserContext} context */
async function open(context) {
  const page = await context.newPage();
  await page.goto(link);
  return page;
}

async function openWithFreighter() {
  const context = await profile(browser, LIBRARY);
  await installExtension(context, { key: owner, passphrase: Networks.TESTNET, declines: false });
  const page = await open(context);
  await press(page, "Connect Freighter");
  return page;
}

/** @type {(page: Page, cardText: string, picture: string) => Promise<void>} */
async function approve(page, cardText, picture) {
  const button = page.locator("section", { hasText: cardText }).locator(".primary");
  await button.waitFor();
  await screenshot(page, picture);
  await button.click();
}

/** Makes each mistake that Freighter allows, then approves both steps. */
async function freighter() {
  const context = await profile(browser, LIBRARY);
  const wallet = { key: owner, passphrase: Networks.PUBLIC, declines: true };
  await installExtension(context, wallet);
  const page = await open(context);
  await press(page, "Connect Freighter");
  await sees(page, "Switch Freighter to Stellar testnet");
  assert.equal(new URL(page.url()).hash, "");
  await screenshot(page, "connect");
  wallet.passphrase = Networks.TESTNET;
  await press(page, "Connect Freighter");

  await sees(page, `Lets ${owner.publicKey()} hold USDC.`);
  await sees(page, "0.00001 XLM");
  await press(page, "Approve with Freighter");
  await sees(page, "The user rejected this request.");
  Object.assign(wallet, { key: Keypair.random(), declines: false });
  await press(page, "Approve with Freighter");
  await sees(page, `That is not signed by ${owner.publicKey()}`);
  await screenshot(page, "wrong-account");
  wallet.key = owner;
  await page.reload();
  await press(page, "Approve with Freighter");

  await sees(page, "Registers a new agent");
  await sees(page, "<img src=x> Weather");
  assert.equal(await page.locator("img").count(), 0);
  await screenshot(page, "register");
  await press(page, "Approve with Freighter");
  await sees(page, "You are agent");
  assert.deepEqual(await page.locator(".status").allTextContents(), ["Done", "Done"]);
  await screenshot(page, "done");
}

/** Without Freighter, and with a library that is not the pinned one: pastes, then uses SEP-7. */
async function otherWallet() {
  const page = await open(await profile(browser, `${LIBRARY}\n// changed`));
  await page.setViewportSize({ width: 420, height: 720 });
  await page.emulateMedia({ colorScheme: "dark" });
  await press(page, "Connect Freighter");
  await sees(page, "Freighter's library has not loaded");
  await sees(await open(await profile(browser, LIBRARY)), "This link has been used");

  const inlineScriptRan = await page.evaluate(() => {
    const textContent = "document.title = 'ran'";
    document.body.append(Object.assign(document.createElement("script"), { textContent }));
    return document.title === "ran";
  });
  assert.equal(inlineScriptRan, false);

  await page.getByLabel("public key").fill("GABC");
  await press(page, "Use this account");
  await sees(page, "That is not an account");
  await page.getByLabel("public key").fill(owner.publicKey());
  await press(page, "Use this account");

  const [first, second] = [0, 1].map((place) => page.locator("#cards section").nth(place));
  await first.getByText("Use another wallet").click();
  const xdr = await first.getByLabel("Sign this XDR").inputValue();
  await first.getByLabel("Paste the signed XDR").fill(xdr);
  await press(page, "Use this signature");
  await sees(page, "has no signature yet");
  await screenshot(page, "paste");
  await first.getByLabel("Paste the signed XDR").fill(sign(xdr, Networks.TESTNET, owner));
  await press(page, "Use this signature");

  const uri = new URL((await second.locator("a").getAttribute("href")) ?? "");
  const asked = Object.fromEntries(uri.searchParams);
  assert.equal(uri.protocol + uri.pathname, "web+stellar:tx");
  assert.equal(asked.pubkey, owner.publicKey());
  assert.ok(asked.callback.startsWith(`url:${new URL(link).origin}/`));
  const body = new URLSearchParams({ xdr: sign(asked.xdr, asked.network_passphrase, owner) });
  assert.equal((await fetch(asked.callback.slice(4), { method: "POST", body })).status, 200);
  await sees(page, "You are agent");
}

/** Approves the three steps of `provider-kit launch`. */
async function wholeLaunch() {
  const page = await openWithFreighter();
  for (const effect of ["hold USDC.", "Registers a new agent", "to check agent 0."]) {
    await approve(page, effect, "launch");
  }
  await page.locator("#notice.good").waitFor();
  assert.deepEqual(await page.locator(".status").allTextContents(), ["Done", "Done", "Done"]);
  await screenshot(page, "launched");
}

/** Approves the one refund that is owed. */
async function refund() {
  const page = await openWithFreighter();
  await approve(page, "Refund job", "refund");
  await sees(page, "The refunds are sent.");
}

/** Has no extension, and gives up. */
async function cancel() {
  const page = await open(await profile(browser, LIBRARY));
  await press(page, "Connect Freighter");
  await sees(page, "Freighter is not in this browser");
  await press(page, "Cancel");
  await sees(page, "Cancelled");
}

try {
  const scenarios = [freighter, otherWallet, wholeLaunch, refund, cancel];
  const scenario = scenarios.find(({ name }) => name === process.argv[2]);
  assert.ok(scenario, "name a scenario");
  await scenario();
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
