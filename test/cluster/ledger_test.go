//go:build unix

package cluster_test

import (
	"testing"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

// Without the right to scan, a long budget or list would still be read, one slow record at a time.
func TestServicesMayReadLongListsInBatches(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, bank)
	for _, list := range []struct {
		service         gateway.Service
		stream, subject string
	}{
		{gateway.MCP, store.Ledger, "nodgate.ledger.account.a"},
		{gateway.Executor, store.Ledger, "nodgate.ledger.account.b"},
		{gateway.Approver, store.Meta, "$KV.META.people.a.b"},
	} {
		_, err := c.JetStream().Publish(t.Context(), list.subject, []byte("{}"))
		rig.Must(t, err)
		stream := log.NewStream(c.Dial(list.service).JetStream, list.stream, len(c.NATS))
		rig.Eventually(t, string(list.service)+" scans "+list.stream, func() bool {
			records, _ := stream.Scan(t.Context(), list.subject, 1, 10)
			return len(records) == 1
		})
	}
}
