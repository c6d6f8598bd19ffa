// Signs a TypeScript SDK client in. It prints the page to open, reads where that led, and prints the tools, before and after a refresh.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [programs, flavour, url, redirectUrl] = process.argv.slice(2);
const require = createRequire(`${programs}/`);
const { Client, StreamableHTTPClientTransport } = flavour === "v1"
  ? { ...require("@modelcontextprotocol/sdk/client/index.js"), ...require("@modelcontextprotocol/sdk/client/streamableHttp.js") }
  : require("@modelcontextprotocol/client");

const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript SDK", redirect_uris: [redirectUrl], grant_types: ["authorization_code", "refresh_token"] },
  redirectToAuthorization: (page) => console.log(String(page)),
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => kept[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (kept[name] = value);
}
const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const client = () => new Client({ name: flavour, version: "1" });

const first = transport();
await client().connect(first).catch((refusal) => console.error(String(refusal)));
for await (const line of createInterface({ input: process.stdin })) {
  const answer = new URL(line).searchParams;
  await first.finishAuth(flavour === "v1" ? answer.get("code") : answer);
  for (let round = 0; round < 2; round++) {
    const connected = client();
    await connected.connect(transport());
    console.log((await connected.listTools()).tools.map((tool) => tool.name).join(" "));
    await connected.close();
    kept.tokens.access_token = "expired";
  }
}
