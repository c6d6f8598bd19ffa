package intent_test

import (
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
)

func TestAnAliasIsBoundAndJoinsNoTwoPeople(t *testing.T) {
	ann, heir := intent.Principal{Subject: "00u1", Alias: "login", ByAlias: true}, intent.Principal{Subject: "00u2", Alias: "login", ByAlias: true}
	if stored := (intent.Principal{Subject: "login"}); !ann.Is(stored) || !stored.Is(ann) || ann.Is(heir) {
		t.Error("a person is their login, but not its next holder")
	}
	openings := map[intent.Opening]bool{}
	for _, caller := range []intent.Principal{ann, {Subject: "00u1"}, {Subject: "00u1", Alias: "login"}, {Subject: "00u1", Alias: "other", ByAlias: true}} {
		request := intent.Request{Call: intent.Call{Caller: caller}}
		openings[request.Opening()] = true
	}
	if len(openings) != 4 {
		t.Error("the alias, which templates can send, can change without the digest")
	}
}
