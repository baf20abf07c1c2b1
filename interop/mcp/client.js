// The official MCP client. It reads a plan as JSON on stdin, lists the tools, makes the plan's calls
// in turn, and prints what it saw as JSON.
import "../scripts/loopback.js";

import { json } from "node:stream/consumers";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

/**
 * @typedef {object} Plan
 * @property {{ url: string, headers?: Record<string, string> }
 *   | import("@modelcontextprotocol/client/stdio").StdioServerParameters} server
 * @property {"legacy" | "modern"} era
 * @property {boolean} [approve] Offers elicitation, and gives this answer to every question.
 * @property {import("@modelcontextprotocol/client").CallToolRequest["params"][]} calls
 */
const { server, era, approve, calls } = /** @type {Plan} */ (await json(process.stdin));

const client = new Client(
  { name: "interop", version: "1" },
  {
    capabilities: approve === undefined ? {} : { elicitation: { form: {} } },
    versionNegotiation: { mode: era === "modern" ? { pin: "2026-07-28" } : "legacy" },
  },
);

/** @type {string[]} */
const questions = [];
if (approve !== undefined) {
  client.setRequestHandler("elicitation/create", ({ params }) => {
    questions.push(params.message);
    if (!approve || !("requestedSchema" in params)) return { action: "decline" };
    const boxes = Object.keys(params.requestedSchema.properties);
    return { action: "accept", content: Object.fromEntries(boxes.map((box) => [box, true])) };
  });
}

await client.connect(
  "url" in server
    ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: server.headers } })
    : new StdioClientTransport(server),
);
// The client checks each result against the output schema that it has seen listed.
const { tools } = await client.listTools();
const results = [];
for (const call of calls) results.push(await client.callTool(call));
console.log(JSON.stringify({ era: client.getProtocolEra(), tools, results, questions }));
await client.close();
