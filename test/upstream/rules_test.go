package upstream_test

import (
	"testing"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAMisspeltArgumentIsCaughtOnceTheSchemaIsKnown(t *testing.T) {
	t.Parallel()
	tools := catalog.Tools{
		"write": []byte(`{"name":"write","inputSchema":{"type":"object","properties":{"path":{"type":"string"},"dry-run":{},"mode":{"properties":{"force":{}}},
			"labels":{"properties":{"team":{}},"additionalProperties":{"type":"string"}}}}}`),
		"move": []byte(`{"name":"move","inputSchema":{"type":"object","properties":{"source":{"type":"string"}}}}`),
		"list": []byte(`{"name":"list","inputSchema":{"type":"object","properties":{}}}`),
	}
	for _, row := range []struct{ match, when, want string }{
		{"write", `args.path == "a" && args["dry-run"] && args.mode.force && args.labels.any == "b" && "path" in args`, ""},
		{"*", `has(args.source) || has(args.path)`, ""},
		{"write", `has(args.source)`, `no argument "source"`},
		{"write", `args.pth == "a"`, `no argument "pth"; choose from dry-run, labels, mode, path`},
		{"write", `args.?mode.forse.orValue(false)`, `no argument "forse"`},
		{"write", `args["dry_run"]`, `no argument "dry_run"`},
		// This one would never match, and every call would run unapproved.
		{"*", `has(args.pth)`, `no argument "pth"`},
	} {
		cfg, err := config.Parse("nodgate.yaml", []byte(`
issuers: [{issuer: "https://login.example.com", audiences: [nodgate], approver_clients: [cli]}]
backends:
  files:
    mcp: {command: [files]}
    expose: [{match: "`+row.match+`", roles: [], approval: {roles: [Approve], quorum: 0, rules: [{when: '`+row.when+`', quorum: 1}]}}]`))
		rig.Must(t, err)
		p, err := policy.Compile(cfg)
		rig.Must(t, err)
		p, err = p.With(catalog.Catalog{"files": {Listing: catalog.Listing{Identity: p.Upstreams()[0].Identity, Tools: tools}, First: tools}})
		rig.Must(t, err)
		if row.want == "" {
			rig.Equal(t, p.Unusable, nil)
			continue
		}
		rig.Equal(t, len(p.Tools()), 0)
		rig.Contains(t, p.Unusable[0].Why, "rules", row.want)
	}
}
