// Runs oidc-provider as the authorization server of an MCP server, with registration and no client, and prints its address.
import { createServer } from "node:http";
import { createRequire } from "node:module";

const { default: Provider } = await import(createRequire(`${process.argv[2]}/`).resolve("oidc-provider"));
const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}`;

const provider = new Provider(issuer, {
  rotateRefreshToken: true,
  scopes: ["openid", "offline_access", "notes"],
  features: {
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: { enabled: true, getResourceServerInfo: (_, audience) => ({ audience, scope: "notes", accessTokenFormat: "jwt" }) },
  },
});
server.on("request", provider.callback());
console.log(issuer);
