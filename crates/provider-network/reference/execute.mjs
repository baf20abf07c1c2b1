// A reference /execute for a provider network. It needs Node 20 and no packages.
//
//   AUTH_TOKEN=... PORT=9000 node execute.mjs
//
// Put your own tools in `tools`. The rest can stay as it is.

import { createHash, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";

/** @typedef {{ status: number, body: string }} Answer */

/** Thrown by a tool when the buyer's input is at fault. */
class BadInput extends Error {}

/**
 * Each tool takes the buyer's input and returns its output, which is any JSON but null.
 * @type {Map<string, (input: any) => unknown>}
 */
const tools = new Map([
  [
    "word_count",
    (input) => {
      if (typeof input?.text !== "string") throw new BadInput("text must be a string");
      return { words: input.text.match(/\S+/g)?.length ?? 0 };
    },
  ],
]);

const MAX_REQUEST_BYTES = 2 << 20;
const MAX_RUNNING = 64;
/** The network resends a job only within one call's budget, which is 50 s by default. */
const REMEMBER_MS = 120_000;
const MAX_REMEMBERED = 100_000;

const { AUTH_TOKEN, HOST = "127.0.0.1", PORT = "9000" } = process.env;
if (!AUTH_TOKEN) {
  console.error("Set AUTH_TOKEN to the auth_token that you register, or anyone could call for free.");
  process.exit(2);
}

/** @type {(text: string) => Buffer} */
const sha256 = (text) => createHash("sha256").update(text).digest();
const expectedBearer = sha256(`Bearer ${AUTH_TOKEN}`);

/** @type {(status: number, body: unknown) => Answer} */
const answer = (status, body) => ({ status, body: JSON.stringify(body) });

/**
 * Answers by quote_id, finished or not. With several processes, keep them in a shared store.
 * @type {Map<string, Promise<Answer>>}
 */
const answers = new Map();
let running = 0;

/** @type {(tool: (input: any) => unknown, input: unknown) => Promise<Answer>} */
async function run(tool, input) {
  running += 1;
  try {
    return answer(200, { result: { output: await tool(input) } });
  } catch (error) {
    if (error instanceof BadInput) return answer(422, { error: error.message });
    console.error(error);
    return answer(500, { error: "the tool failed" });
  } finally {
    running -= 1;
  }
}

/** @type {(job: any) => Answer | Promise<Answer>} */
function execute(job) {
  const tool = tools.get(job?.body?.tool_name);
  if (!tool) return answer(404, { error: "no such tool" });
  if (job.body.self_test === true) return answer(200, { result: { output: { self_test: true } } });

  const id = job.quote?.quote_id;
  if (typeof id !== "string") return answer(400, { error: "quote.quote_id is missing" });
  const earlier = answers.get(id);
  if (earlier) return earlier;
  // 429 promises that nothing was done, so it must come before the work.
  if (running >= MAX_RUNNING || answers.size >= MAX_REMEMBERED) return answer(429, { error: "busy" });

  const result = run(tool, job.body.arguments);
  answers.set(id, result);
  setTimeout(() => answers.delete(id), REMEMBER_MS).unref();
  return result;
}

/** @type {(request: import("node:http").IncomingMessage) => Promise<Answer>} */
async function handle(request) {
  if (request.method !== "POST" || request.url !== "/execute") {
    return answer(404, { error: "POST to /execute" });
  }
  if (!timingSafeEqual(sha256(request.headers.authorization ?? ""), expectedBearer)) {
    return answer(401, { error: "wrong bearer" });
  }
  const chunks = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > MAX_REQUEST_BYTES) return answer(413, { error: "the request is too large" });
    chunks.push(chunk);
  }
  return execute(JSON.parse(Buffer.concat(chunks).toString()));
}

const server = createServer(async (request, response) => {
  const { status, body } = await handle(request).catch(() => answer(400, { error: "send JSON" }));
  if (status === 429) response.setHeader("retry-after", "1");
  if (status === 413) response.setHeader("connection", "close");
  response.writeHead(status, { "content-type": "application/json" }).end(body);
});
server.listen(Number(PORT), HOST, () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`http://${HOST}:${port}/execute`);
});
process.once("SIGTERM", () => server.close());
