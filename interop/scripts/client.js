// The official client: POSTs BODY to RESOURCE_URL, pays if asked to, and prints the final answer as
// JSON. It also takes PAYER_SECRET, STELLAR_RPC_URL and HEADERS (a JSON object).
import { NETWORK, setting } from "./shared.js";

import { decodePaymentResponseHeader, wrapFetchWithPayment, x402Client } from "@x402/fetch";
import { createEd25519Signer } from "@x402/stellar";
import { ExactStellarScheme } from "@x402/stellar/exact/client";

const signer = createEd25519Signer(setting("PAYER_SECRET"), NETWORK);
const client = new x402Client()
  .register(NETWORK, new ExactStellarScheme(signer, { url: setting("STELLAR_RPC_URL") }))
  // This @x402/stellar declares no assets, so the spend controls would refuse even USDC.
  .setSpendControls(false);

const response = await wrapFetchWithPayment(fetch, client)(setting("RESOURCE_URL"), {
  method: "POST",
  headers: { "content-type": "application/json", ...JSON.parse(setting("HEADERS", "{}")) },
  body: setting("BODY", "{}"),
});

const receipt = response.headers.get("payment-response");
console.log(
  JSON.stringify({
    status: response.status,
    headers: Object.fromEntries(response.headers),
    body: await response.text(),
    receipt: receipt && decodePaymentResponseHeader(receipt),
  }),
);
