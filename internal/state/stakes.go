package state

import (
	"context"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/budgets"
	"github.com/nodgate/nodgate/internal/store/intents"
)

// Stakes returns what a change of policy could free. The view has to hold what is running or unknown.
func (s *State) Stakes(ctx context.Context, view intents.AnyView) (stakes policy.Stakes, err error) {
	if err := view.CatchUp(ctx); err != nil {
		return stakes, err
	}
	stakes.InUse, stakes.Directed = map[string]bool{}, s.Directives.Tenants()
	for _, name := range s.Directives.HaltedTools() {
		stakes.InUse[name] = true
	}
	for group := range view.Census() {
		if group.Status == intent.Running || group.Status == intent.Unknown {
			stakes.InUse[group.Tool] = true
		}
	}
	stakes.Reserved, err = budgets.AnyReservation(ctx, s.Store.Log(store.Ledger))
	return stakes, err
}
