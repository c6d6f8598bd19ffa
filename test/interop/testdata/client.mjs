// Drives a TypeScript SDK client: one request on each line of standard input, one answer on each line of output.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [programs, flavour, url] = process.argv.slice(2);
const require = createRequire(`${programs}/`);
const v1 = flavour === "v1";
const { Client, StreamableHTTPClientTransport } = v1
  ? { ...require("@modelcontextprotocol/sdk/client/index.js"), ...require("@modelcontextprotocol/sdk/client/streamableHttp.js") }
  : require("@modelcontextprotocol/client");

const client = new Client({ name: flavour, version: "1" }, flavour === "v2-stateless" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {});
await client.connect(
  new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } } }),
);
// From here on, the client holds each result to its tool's output schema.
const { tools } = await client.listTools();
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name) }));

for await (const line of createInterface({ input: process.stdin })) {
  const { params, timeout } = JSON.parse(line);
  let progress = 0;
  const options = { timeout, onprogress: () => progress++ };
  try {
    const result = await (v1 ? client.callTool(params, undefined, options) : client.callTool(params, options));
    console.log(JSON.stringify({ result, progress }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
await client.close();
