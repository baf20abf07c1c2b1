// Every script imports this first: it adapts the official packages to the devnet.
import "./loopback.js";

import { serve } from "@hono/node-server";
import { Horizon, contract } from "@stellar/stellar-sdk";

export const NETWORK = "stellar:testnet";

/**
 * Reads an environment variable. One with no fallback must be set, since the packages would take
 * an empty URL to mean their public default.
 * @param {string} name
 * @param {string} [fallback]
 */
export function setting(name, fallback) {
  const value = process.env[name] || fallback;
  if (value === undefined) throw new Error(`set ${name}`);
  return value;
}

/**
 * Serves `app` on loopback, then prints the port as the first line of stdout.
 * @param {import("hono").Hono} app
 */
export function listen(app) {
  const options = { fetch: app.fetch, hostname: "127.0.0.1", port: Number(setting("PORT", "0")) };
  serve(options, ({ port }) => process.stdout.write(`${port}\n`));
}

// The packages ask public Horizon how long a ledger takes, with no way to name another server.
const ledgerMs = 1000 * Number(setting("LEDGER_SECONDS", "5"));
const records = [ledgerMs, 0].map((ms) => ({ closed_at: new Date(ms).toISOString() }));
const query = { limit: () => query, order: () => query, call: async () => ({ records }) };
Object.assign(Horizon.Server.prototype, { ledgers: () => query });

// The client does not pass `allowHttp` on, so it would refuse the devnet's http:// RPC.
const build = contract.AssembledTransaction.build.bind(contract.AssembledTransaction);
contract.AssembledTransaction.build = (options) => build({ ...options, allowHttp: true });
