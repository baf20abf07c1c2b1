// The official facilitator. It takes SIGNER_SECRETS (separated by commas) and STELLAR_RPC_URL.
import { NETWORK, listen, setting } from "./shared.js";

import { x402Facilitator } from "@x402/core/facilitator";
import { createEd25519Signer } from "@x402/stellar";
import { ExactStellarScheme } from "@x402/stellar/exact/facilitator";
import { Hono } from "hono";

const signers = setting("SIGNER_SECRETS")
  .split(",")
  .map((secret) => createEd25519Signer(secret, NETWORK));
const scheme = new ExactStellarScheme(signers, { rpcConfig: { url: setting("STELLAR_RPC_URL") } });
const facilitator = new x402Facilitator().register(NETWORK, scheme);

const app = new Hono();
app.get("/supported", (context) => context.json(facilitator.getSupported()));
for (const step of /** @type {const} */ (["verify", "settle"])) {
  app.post(`/${step}`, async (context) => {
    const { paymentPayload, paymentRequirements } = await context.req.json();
    return Response.json(await facilitator[step](paymentPayload, paymentRequirements));
  });
}
listen(app);
