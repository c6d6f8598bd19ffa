package quota_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/quota"
)

func TestTenantsAndTheirCallersTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slots quota.Slots
		release, _ := slots.Take(t.Context(), intent.Principal{})
		var order []string
		gone, giveUp := context.WithCancel(t.Context())
		for _, who := range []string{"a1", "a1", "a1", "c1", "a2", "b1", "b1"} {
			ctx := t.Context()
			if who == "c1" {
				ctx = gone
			}
			go func() {
				if release, err := slots.Take(ctx, intent.Principal{Tenant: who[:1], Subject: who[1:]}); err == nil {
					order = append(order, who)
					release()
				}
			}()
			synctest.Wait()
		}
		giveUp()
		synctest.Wait()
		release()
		release()
		synctest.Wait()
		if want := []string{"a1", "b1", "a2", "b1", "a1", "a1"}; !slices.Equal(order, want) {
			t.Errorf("got %v, want %v", order, want)
		}
	})
}

func TestTheLastSlotsAreKeptForThoseWithFew(t *testing.T) {
	slots := quota.NewSlots(64)
	ended, end := context.WithCancel(t.Context())
	end()
	fill := func(who func(n int) intent.Principal) (got int) {
		for n := range 100 {
			if _, err := slots.Take(ended, who(n)); err == nil {
				got++
			}
		}
		return got
	}
	got := []int{
		fill(func(int) intent.Principal { return intent.Principal{Tenant: "loud", Subject: "one"} }),
		fill(func(n int) intent.Principal { return intent.Principal{Tenant: "loud", Subject: fmt.Sprint(n)} }),
		fill(func(n int) intent.Principal { return intent.Principal{Tenant: fmt.Sprint(n)} }),
	}
	if want := []int{56, 4, 4}; !slices.Equal(got, want) {
		t.Errorf("one caller, its tenant's others and other tenants got %v slots, want %v", got, want)
	}
}
