package policy

import (
	"fmt"
	"strconv"

	"github.com/nodgate/nodgate/internal/config"
)

// recordOverhead is the most that a record holds besides arguments, a preview or a result.
const recordOverhead = 64 << 10

// ResultRoom is the size of the largest result that fits in a NATS message.
func ResultRoom(maxPayload int64) int { return int(maxPayload) - recordOverhead }

// CheckRecordSize refuses limits under which a record could be larger than NATS takes.
func (p *Policy) CheckRecordSize(most int) (err error) {
	check := func(spec config.ToolPolicy, at ...string) {
		limits := spec.Limits
		need := max(limits.ArgumentBytes, limits.ResultBytes) + recordOverhead
		if spec.Preview != nil {
			need = limits.ArgumentBytes + limits.ResultBytes + recordOverhead
		}
		if int(need) > most && err == nil {
			err = p.cfg.Problem(fmt.Errorf("its limits need NATS messages of %d bytes and the server allows %d; raise max_payload there, or lower the limits",
				need, most), at...)
		}
	}
	for _, tool := range p.Tools() {
		check(tool.Spec, "tools", tool.Name, "limits")
	}
	for _, backend := range p.Upstreams() {
		for i, rule := range backend.Expose {
			check(rule.ToolPolicy, "backends", backend.Name, "expose", strconv.Itoa(i), "limits")
		}
	}
	return err
}
