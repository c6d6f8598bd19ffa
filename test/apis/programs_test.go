package apis_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

// callTyped lists the tools first, which is what makes a client check results against output schemas.
const callTyped = `
import * as v1 from "@modelcontextprotocol/sdk/client/index.js";
import * as v1http from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as v2 from "@modelcontextprotocol/client";

for (const sdk of [{ ...v1, ...v1http }, v2]) {
  const client = new sdk.Client({ name: "test", version: "1" });
  const headers = { Authorization: "Bearer " + process.env.TOKEN };
  await client.connect(new sdk.StreamableHTTPClientTransport(new URL(process.env.URL), { requestInit: { headers } }));
  await client.listTools();
  for (let i = 0; i < 3; i++) {
    const result = await client.callTool({ name: "typed_ungated", arguments: {} });
    console.log(result.isError ? "error" : Object.keys(result.structuredContent).join());
  }
  await client.close();
}`

func typeScriptClients(t *testing.T, r *rig.Rig) {
	node := rig.Installed(t, "node-programs", "node")
	fits, misfits, empty := ok(`{"id":"a"}`), ok(`{"id":7}`), rig.Reply(202, "")
	r.Backend.Handle(fits, misfits, empty, fits, misfits, empty)
	cmd := exec.CommandContext(t.Context(), node, "--input-type=module", "--eval", callTyped)
	cmd.Dir, cmd.Env, cmd.Stderr = filepath.Dir(node), []string{"URL=" + r.URL + "/mcp", "TOKEN=" + r.Token("requester", nil, nil)}, t.Output()
	output, err := cmd.Output()
	rig.Must(t, err)
	rig.Equal(t, string(output), "id\nnodgate_note\nnodgate_note\nid\nnodgate_note\nnodgate_note\n")
}
