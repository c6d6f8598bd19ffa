// Connects a TypeScript SDK client, and prints the names of its tools at first and whenever it hears that they have changed.
import { createRequire } from "node:module";

const [programs, flavour, url] = process.argv.slice(2);
const require = createRequire(`${programs}/`);
const { Client, StreamableHTTPClientTransport } =
  flavour === "v1"
    ? { ...require("@modelcontextprotocol/sdk/client/index.js"), ...require("@modelcontextprotocol/sdk/client/streamableHttp.js") }
    : require("@modelcontextprotocol/client");

const print = (tools) => console.log(tools.map((tool) => tool.name).join(" "));
const client = new Client(
  { name: flavour, version: "1" },
  {
    listChanged: { tools: { onChanged: (error, tools) => (error ? console.log(String(error)) : print(tools)) } },
    ...(flavour === "v2-stateless" && { versionNegotiation: { mode: { pin: "2026-07-28" } } }),
  },
);
client.onerror = (error) => console.log(String(error));
await client.connect(
  new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } } }),
);
print((await client.listTools()).tools);
