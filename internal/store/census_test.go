package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
)

// All but the newest intents of a long queue are kept packed.
func TestALongQueueReadsLikeAShortOne(t *testing.T) {
	t.Parallel()
	_, s := embed(t)
	x := openIntents(t, s)
	all := make([]*intent.Intent, 300)
	for i := range all {
		all[i] = ask(t, x, fmt.Sprint(i), fmt.Sprintf(`{"n":"x%dx"}`, i))
	}
	oldest := all[0]
	only := func(how string, got ...*intent.Intent) {
		t.Helper()
		if diff := cmp.Diff([]*intent.Intent{oldest}, got); diff != "" {
			t.Errorf("%s:\n%s", how, diff)
		}
	}
	only("Peek", x.Peek(oldest.Ref()))
	only("Select", x.Select(caller.Tenant, func(in *intent.Intent) bool { return in.ID == oldest.ID }, intent.Pending)...)
	for _, q := range []store.Query{{Prefix: oldest.ID.Short()}, {Words: []string{"x0x"}}} {
		q.Viewer, q.Status, q.Limit = caller, intent.Pending, 10
		page, err := x.List(t.Context(), q)
		must(t, err)
		only("List", page.Intents...)
	}
	var near []*intent.Intent
	x.Nearing(oldest.Deadline.Add(time.Nanosecond), func(in *intent.Intent, _ control.State) { near = append(near, in) })
	only("Nearing", near...)

	withdraw(t, x, oldest)
	census, _ := x.Census()
	if diff := cmp.Diff(intent.Census{{Tool: "pay", Status: intent.Pending}: {Count: len(all) - 1, Since: all[1].AskedAt}}, census); diff != "" {
		t.Error(diff)
	}
}
