package chat_test

import (
	"log/slog"
	"net/http"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keyfile"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/test/rig"
)

// confirm does what the inbox does once a person has followed the link and signed in.
func confirm(t *testing.T, r *rig.Rig, offer slackMessage, subject string, lasts time.Duration) {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	cfg, err := config.Load(r.ConfigFile())
	rig.Must(t, err)
	compiled, err := policy.Compile(cfg)
	rig.Must(t, err)
	var source policy.Source
	source.Set(compiled)
	key, err := keyfile.ReadPrivate(filepath.Join(cfg.DataDir, "keys", "decision.key"))
	rig.Must(t, err)
	public, err := keyfile.ReadPublic(filepath.Join(cfg.DataDir, "keys", "decision.pub"))
	rig.Must(t, err)
	conn, err := store.Dial(*cfg.NATS, log)
	rig.Must(t, err)
	defer conn.Close()
	s, err := store.Open(t.Context(), conn, log)
	rig.Must(t, err)
	s.Trust(public)
	intents, err := s.OpenIntents(t.Context())
	rig.Must(t, err)
	defer intents.Close()
	notes := s.OpenNotebook()
	defer notes.Close()
	a := approver.Start(approver.Options{Conn: conn, Intents: intents, Policy: &source, Notes: notes, Key: key, Log: log, Inbox: config.Inbox{LinkFor: lasts}})
	defer a.Close()
	rig.Must(t, a.Link(t.Context(), intent.Principal{
		Tenant: rig.Tenant, Subject: subject, Kind: intent.Person, ApproverClient: true, Roles: []string{"Approve"}, IssuedAt: time.Now(),
	}, path.Base(at[string](offer.button("open"), "url"))))
	r.Person("admin", intent.RoleAdmin).Intents("status=pending") // A list waits until the gateway has read the log.
}

func TestALinkedAccountDecidesUntilItsRolesExpire(t *testing.T) {
	r, s := prepareSlack(t, callbacks)
	r.StartNATS()
	r.Node = r.Start()
	h := pay(r, 2, "chairs")
	card := s.card(h)
	offer := func(user string) slackMessage {
		s.deliver(r.Node, s.press(user, card, "approve"))
		return s.told(user, "Link your account")
	}

	confirm(t, r, offer("ULEFT"), "left", time.Nanosecond)
	s.deliver(r.Node, s.press("ULEFT", card, "approve"))
	await(t, "a second refusal", func() bool { return len(s.matching(func(m slackMessage) bool { return m.user == "ULEFT" })) == 2 })
	wantUndecided(r, h)

	confirm(t, r, offer("UNEW"), "newcomer", time.Hour)
	s.deliver(r.Node, s.press("UNEW", card, "approve"))
	s.card(h, "Approved by newcomer (slack)")

	rig.As[api.Revoked](r.Person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/revocations", object{"subject": "first", "reason": "lost phone"}))
	confirm(t, r, offer("UFIRST"), "first", time.Hour)
	s.deliver(r.Node, s.press("UFIRST", card, "approve"))
	s.card(h, "Succeeded", "Approved by first (slack)")
}
