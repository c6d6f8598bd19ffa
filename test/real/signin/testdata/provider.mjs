// Runs oidc-provider with its own sign-in pages, which take any name, and prints its address.
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [programs, gateway, registration] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${programs}/`).resolve("oidc-provider"));
const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}`;
const grant_types = ["authorization_code", "refresh_token"];
const groups = { ada: ["support"], bob: ["leads"] };

const provider = new Provider(issuer, {
  clients: [
    { client_id: "web", client_secret: "secret", grant_types, redirect_uris: [`${gateway}/inbox/callback`] },
    { client_id: "cli", application_type: "native", token_endpoint_auth_method: "none", grant_types, redirect_uris: ["http://127.0.0.1/callback"] },
  ],
  claims: { profile: ["name"], email: ["email"], groups: ["groups"] },
  conformIdTokenClaims: false,
  rotateRefreshToken: true,
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, name: sub.toUpperCase(), email: `${sub}@example.com`, groups: groups[sub] }) }),
  extraTokenClaims: (_, token) => ({ groups: groups[token.accountId] }),
  features: {
    registration: { enabled: registration === "true" },
    // An access token is opaque, unless it is for a resource.
    resourceIndicators: { enabled: true, getResourceServerInfo: (_, audience) => ({ audience, scope: "tools", accessTokenFormat: "jwt" }) },
  },
  scopes: ["openid", "offline_access", "tools"],
});
server.on("request", provider.callback());
console.log(issuer);
