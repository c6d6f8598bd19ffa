//go:build unix

package cluster_test

import (
	"fmt"
	"log/slog"
	"math/big"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

func TestServicesMayReadALongBudgetInBatches(t *testing.T) {
	t.Parallel()
	const entries = 40
	c := cluster.New(t, bank)
	js := c.JetStream()
	for range entries {
		_, err := js.Publish(t.Context(), "nodgate.ledger.account.a", fmt.Appendf(nil, `{"amount":"1","at":%q}`, time.Now().Format(time.RFC3339)))
		rig.Must(t, err)
	}
	full := intent.Refuse(intent.CodeOverBudget, "full")
	for _, service := range []gateway.Service{gateway.MCP, gateway.Executor} {
		var logs rig.Buffer
		s, err := store.Open(t.Context(), c.Dial(service), slog.New(slog.NewTextHandler(&logs, nil)))
		rig.Must(t, err)
		intents, err := s.OpenIntents(t.Context())
		rig.Must(t, err)
		t.Cleanup(intents.Close)
		err = intents.Afford(t.Context(), rig.Tenant, []ledger.Charge{{Account: "a", Amount: big.NewRat(1, 1), Limits: []ledger.Limit{{Max: entries, Per: time.Hour, Refusal: full}}}})
		rig.Equal(t, intent.AsRefusal(err), full)
		rig.Lacks(t, logs.String(), "one record at a time")
	}
}
