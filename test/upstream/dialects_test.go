package upstream_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/test/rig"
)

func TestSchemaDialects(t *testing.T) {
	t.Parallel()
	for _, row := range []struct{ property, good, bad string }{
		{`{"type":"string","required":true}`, `{"a":""}`, `{}`},
		{`{"type":"object","required":false,"properties":{"b":{"required":true}}}`, `{}`, `{"a":{}}`},
		{`{"type":"string","enum":["x"],"nullable":true}`, `{"a":null}`, `{"a":"y"}`},
		{`{"allOf":[{"type":"integer"}],"nullable":true}`, `{"a":null}`, `{"a":""}`},
		{`{"type":"array","items":{"$ref":"#/$defs/n","nullable":true}}`, `{"a":[null,1]}`, `{"a":[""]}`},
		{`{"type":"number","minimum":9007199254740993,"exclusiveMinimum":true}`, `{"a":9007199254740994}`, `{"a":9007199254740993}`},
		{`{"type":"INTEGER","maximum":"5","description":null,"enum":null}`, `{"a":5}`, `{"a":6}`},
		{`{"type":["str","None"]}`, `{"a":null}`, `{"a":1}`},
		{`{"type":"any","examples":"x"}`, `{"a":1}`, `{"A":1}`},
		{`{"type":"dict","properties":[],"required":["b","b"]}`, `{"a":{"b":1}}`, `{"a":{}}`},
		{`{"type":"array","items":[{"type":"string"}],"additionalItems":false}`, `{"a":[""]}`, `{"a":["",""]}`},
		{`{"type":"object","$ref":"#/components/schemas/Lost"}`, `{"a":{}}`, `{"a":1}`},
		{`{"properties":{"nullable":{"type":"string"},"required":{"type":"int"}}}`, `{"a":{"required":1}}`, `{"a":{"nullable":1}}`},
	} {
		read, err := arguments.CompileDialect([]byte(`{"$defs":{"n":{"type":"integer"}},"properties":{"a":` + row.property + `}}`))
		rig.Must(t, err)
		// What clients are shown means the same in plain JSON Schema.
		shown, err := arguments.CompileForeignSchema(read.JSON())
		rig.Must(t, err)
		if good, bad := shown.Validate([]byte(row.good)), shown.Validate([]byte(row.bad)); good != nil || bad == nil {
			t.Errorf("%s became %s, which gives %v and %v", row.property, read.JSON(), good, bad)
		}
	}
}

func TestToolsAreServedUnderSafeNames(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 200)
	p := newProgram(t, tool("Mower Status", ""), tool("files/read", ""), tool("delete file", ""), tool("a/b", ""), tool("a_b", ""),
		tool("天气", ""), tool("时间", ""), tool(long, ""), tool("await intent", ""), `{"name":"bare","annotations":[]}`)
	r := rig.New(t, `backends: {up: {mcp: `+p.yaml("30s")+`, expose: [{match: "files/*", `+gated+`}, {match: "delete_*", `+gated+`}, {match: "*", `+ungated+`}]}}`)
	agent := r.Agent("requester")
	var reached []string
	for _, name := range names(t, agent) {
		rig.Must(t, config.CheckToolName(name))
		result := agent.Call(name, `{}`)
		if name == "files_read" || name == "delete_file" {
			result = approved(r, agent, result.Want(intent.Pending).Handle)
		}
		reached = append(reached, strings.TrimSuffix(result.Text, " got {}"))
	}
	slices.Sort(reached)
	rig.Equal(t, reached, []string{"Mower Status", "a/b", "a_b", "bare", "delete file", "files/read", long, "天气", "时间"})
	agent.Call("Mower_Status", `{}`).WantText("Mower Status got")
	agent.Call("a_b", `{}`).WantText("a_b got")
}

func TestANameThatWasNeverServedIsNoRename(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, `backends: {up: {mcp: {command: [x]}, expose: [{match: "files/*", `+gated+`, budgets: [{max: 1, per: 1h}]}]}}`)
	cfg, err := config.Load(r.ConfigFile())
	rig.Must(t, err)
	p, err := policy.Compile(cfg)
	rig.Must(t, err)
	tools := catalog.Tools{"files/read": []byte(tool("files/read", ""))}
	p, err = p.With(catalog.Catalog{"up": {Listing: catalog.Listing{Identity: p.Upstreams()[0].Identity, Tools: tools}, First: tools}})
	rig.Must(t, err)
	stored, err := p.DecodeBaseline([]byte(`{"files/read":{"names":["files/read"],"backend":"up","own":"files/read","limits":[{"tool":"files/read","per":3600000000000}]}}`), 1)
	rig.Must(t, err)
	_, err = p.Follow(stored, policy.Stakes{Reserved: true}, time.Now())
	rig.Must(t, err)
}
