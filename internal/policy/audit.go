package policy

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/config"
)

// maxAuditedBytes keeps an allow-listed field from carrying a document into the audit log.
const maxAuditedBytes = 512

// Audited returns the arguments that the tool allows into the audit log, or nil.
func (t *Tool) Audited(args jsontext.Value) jsontext.Value {
	if t.audited == nil {
		return nil
	}
	picked, err := t.audited.Pick(args)
	if err != nil || len(picked) > maxAuditedBytes {
		return jsontext.Value(`{"nodgate/omitted_bytes":` + strconv.Itoa(len(picked)) + `}`)
	}
	return picked
}

// text writes out a tool's policy with its defaults. Of the backend, and so its secrets, it has only a hash.
func (t *Tool) text() string {
	return config.Text(struct {
		Tool              string `yaml:"tool"`
		Definition        string `yaml:"definition"`
		config.ToolPolicy `yaml:",inline"`
		Rate              config.RateLimit `yaml:"rate"`
	}{t.Name, t.Definition, t.Spec, t.Rate})
}
