// Chromium confined to loopback, with the Freighter extension played by the test.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { TransactionBuilder } from "@stellar/stellar-sdk";
import { chromium } from "playwright-core";

/** @import { Keypair } from "@stellar/stellar-sdk" */
/** @import { Browser, BrowserContext, Page } from "playwright-core" */
/** @typedef {{key: Keypair, passphrase: string, declines: boolean}} Wallet */

/** @param {string} name */
const packageFile = (name) =>
  readFileSync(new URL(`node_modules/@stellar/freighter-api/${name}`, import.meta.url), "utf8");

const { version } = JSON.parse(packageFile("package.json"));
const LIBRARY_URL = `https://cdn.jsdelivr.net/npm/@stellar/freighter-api@${version}/build/index.min.js`;
export const LIBRARY = packageFile("build/index.min.js");

/** Requests for other hosts, and errors that the page did not catch. @type {string[]} */
export const faults = [];

export function launch() {
  return chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-first-run",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
}

/**
 * A fresh profile, in which the library's URL is answered with `library`.
 * @param {Browser} browser
 * @param {string} library
 */
export async function profile(browser, library) {
  const context = await browser.newContext({ viewport: { width: 1000, height: 720 } });
  context.setDefaultTimeout(60_000);
  context.on("weberror", (error) => faults.push(error.error().message));
  await context.route(
    (url) => url.hostname !== "127.0.0.1",
    (route) => {
      if (route.request().url() !== LIBRARY_URL) {
        faults.push(route.request().url());
        return route.abort();
      }
      const headers = { "access-control-allow-origin": "*" };
      return route.fulfill({ body: library, contentType: "text/javascript", headers });
    },
  );
  return context;
}

/** @type {(xdr: string, passphrase: string, key: Keypair) => string} */
export function sign(xdr, passphrase, key) {
  const transaction = TransactionBuilder.fromXDR(xdr, passphrase);
  transaction.sign(key);
  return transaction.toXDR();
}

/**
 * Answers the library's window messages as the extension's content script does.
 * @param {BrowserContext} context
 * @param {Wallet} wallet
 */
export async function installExtension(context, wallet) {
  /** @param {Record<string, string>} request */
  const answer = (request) => {
    switch (request.type) {
      case "REQUEST_CONNECTION_STATUS":
        return { isConnected: true };
      case "REQUEST_ACCESS":
        return { publicKey: wallet.key.publicKey() };
      case "REQUEST_NETWORK_DETAILS":
        return { networkDetails: { networkPassphrase: wallet.passphrase } };
      case "SUBMIT_TRANSACTION":
        if (wallet.declines) return { apiError: { code: -4, message: "The user rejected this request." } };
        return {
          signedTransaction: sign(request.transactionXdr, request.networkPassphrase, wallet.key),
          signerAddress: wallet.key.publicKey(),
        };
      default:
        throw new Error(`the extension was asked for ${request.type}`);
    }
  };
  await context.exposeFunction("askExtension", answer);
  await context.addInitScript(() => {
    addEventListener("message", async ({ data }) => {
      if (data.source !== "FREIGHTER_EXTERNAL_MSG_REQUEST") return;
      // The misspelling is Freighter's.
      const envelope = { source: "FREIGHTER_EXTERNAL_MSG_RESPONSE", messagedId: data.messageId };
      postMessage({ ...envelope, ...(await window.askExtension(data)) }, location.origin);
    });
  });
}

/** @type {(page: Page, name: string) => Promise<void>} */
export async function screenshot(page, name) {
  const folder = process.env.SCREENSHOTS;
  if (folder) await page.screenshot({ path: `${folder}/${name}.png`, fullPage: true });
}
