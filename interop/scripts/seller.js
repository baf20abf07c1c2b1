// The official middleware, selling `POST /text-stats`. It takes FACILITATOR_URL, PAY_TO, PRICE (in
// USDC) and MAX_TIMEOUT_SECONDS.
import { NETWORK, listen, setting } from "./shared.js";

import { HTTPFacilitatorClient } from "@x402/core/server";
import { paymentMiddleware, x402ResourceServer } from "@x402/hono";
import { ExactStellarScheme } from "@x402/stellar/exact/server";
import { Hono } from "hono";

// This @x402/stellar predates the two fields, which this @x402/core requires.
const scheme = Object.assign(new ExactStellarScheme(), {
  defaultAssetTransferMethod: "default",
  paymentFlows: /** @type {const} */ ({
    default: { supported: ["authorization"], default: "authorization" },
  }),
});
const facilitator = new HTTPFacilitatorClient({ url: setting("FACILITATOR_URL") });
const server = new x402ResourceServer(facilitator).register(NETWORK, scheme);

/** @type {import("@x402/core/server").RouteConfig} */
const route = {
  description: "Counts words.",
  mimeType: "application/json",
  accepts: {
    scheme: "exact",
    network: NETWORK,
    payTo: setting("PAY_TO"),
    price: setting("PRICE", "0.01"),
    maxTimeoutSeconds: Number(setting("MAX_TIMEOUT_SECONDS", "300")),
  },
};

const app = new Hono();
app.use(paymentMiddleware({ "POST /text-stats": route }, server));
app.post("/text-stats", async (context) => {
  /** @type {{text: string}} */
  const { text } = await context.req.json();
  return context.json({ words: text.match(/\S+/g)?.length ?? 0 });
});
listen(app);
