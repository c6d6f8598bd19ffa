package upgrade_test

import (
	"net/http"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/test/rig"
)

func TestTheFirstStartBeginsAtABookmarkAndKnowsEarlierCallersByName(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	s.serve(released(t))
	agent := s.Connect(s.Token("u1", []string{"Ask"}, identitytest.Claims{"name": "Ann Lee"}))
	s.approve(agent, agent.Ask("cancel_order", order("ended"))).Want(intent.Succeeded)
	s.process.Stop()

	s.upgrade(t.Context(), quiet)
	_, conn := s.connect()
	mark, err := log.NewStream(conn.JetStream, store.Meta, 1).Last(t.Context(), intents.BookmarkSubjects+"common")
	conn.Close()
	rig.Must(t, err)
	rig.Equal(t, mark != nil, true)

	s.serve(today(t))
	halted := rig.As[api.Halted](s.admin().Do(http.MethodPost, "/v1/halts", api.HaltRequest{Subject: "Ann Lee", Reason: "Left."}))
	rig.Equal(t, halted.Subject, "u1")
	rig.Lacks(t, s.Logs(), "a bookmark fails its check")
}
