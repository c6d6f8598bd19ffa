package upstream_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/test/rig"
)

func BenchmarkAThousandTools(b *testing.B) {
	tools, definitions := catalog.Tools{}, []string{}
	for i := range 1000 {
		name := fmt.Sprint("tool_", i)
		definition := fmt.Sprintf(`{"name":%q,"description":"Writes text to a file, and replaces whatever the file held before.","annotations":{"destructiveHint":true},`+
			`"inputSchema":{"type":"object","required":["path"],"properties":{"path":{"type":"string","description":"Where to write."},"content_%d":{"type":"string"}}}}`, name, i)
		tools[name], definitions = []byte(definition), append(definitions, definition)
	}
	r := rig.New(b, `backends: {program: {mcp: `+newProgram(b, definitions...).yaml("30s")+`, expose: [{match: "*", `+gated+`}]}}`)
	b.Run("list", func(b *testing.B) {
		user := r.User(r.Token("requester", nil, nil))
		for b.Loop() {
			if answer := user.Do(http.MethodPost, "/mcp", []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)); len(answer.Body) < 250_000 {
				b.Fatalf("got %s", answer.Body)
			}
		}
	})
	b.Run("compile", func(b *testing.B) {
		cfg, err := config.Load(r.ConfigFile())
		rig.Must(b, err)
		for b.Loop() {
			p, err := policy.Compile(cfg)
			rig.Must(b, err)
			p, err = p.With(catalog.Catalog{"program": {Listing: catalog.Listing{Identity: p.Upstreams()[0].Identity, Tools: tools}, First: tools}})
			if err != nil || len(p.Tools()) != len(tools) {
				b.Fatal(err, p.Unusable)
			}
		}
	})
}
