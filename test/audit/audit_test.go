package audit_test

import (
	"encoding/csv"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/config"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/maintenance"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAnAuditor(t *testing.T) {
	t.Parallel()
	r := rig.New(t, tools)
	r.Connect(r.Token("outsider", nil, identitytest.Claims{"tid": rig.OtherTenant})).Call("read", `{}`)

	r.Scene("exports their tenant's entries, and no secrets", func(t *testing.T, r *rig.Rig) {
		a := auditorAt(t, r.Node)
		before := a.save(a.run("checkpoint"))
		pay(r.Node, `{"order":"A-1","memo":"canary"}`)
		r.Agent("requester@example.com").Call("read", `{"order":"A-2","memo":"canary"}`)
		r.Agent("requester").Call("read", `{"order":"`+strings.Repeat("canary", 100)+`"}`)
		export := a.verified("--since", before)
		rig.Contains(t, export, `"subject":"approver"`, `"status":"succeeded"`, `"fields":{"order":"A-1"}`, `"fields":{"order":"A-2"}`, `"subject":"email:`, `{"hidden":`)
		rig.Lacks(t, export, "canary", "example.com", "outsider", rig.OtherTenant, "salt")
		rig.Contains(t, a.run("search", "--principal", "requester@example.com", "--json"), "A-2")

		key := a.save("\ufeff" + strings.ReplaceAll(a.run("key"), "\n", "\r\n"))
		a.fails("was edited", "verify", "--key", key, a.save(strings.Replace(export, `"subject":"approver"`, `"subject":"other"`, 1)))
		a.fails("neither a verifier key nor a file", "verify", "--key", "nonsense", a.save(export))
	})

	r.Scene("gets a receipt that confirms the arguments", func(t *testing.T, r *rig.Rig) {
		a := auditorAt(t, r.Node)
		paid := pay(r.Node, `{"amount":1500,"memo":"canary"}`)
		key, text := a.run("key"), a.run("receipt", paid.ID.Short())
		receipt := a.save("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))
		rig.Lacks(t, text, "canary")
		rig.Contains(t, a.run("verify", "--key", key, receipt, "--arguments", `{ "memo": "\u0063anary", "amount": 1.5e3 }`), "succeeded", "approver", "arguments are this call's")
		a.fails("not its call's arguments", "verify", "--key", key, receipt, "--arguments", a.save(`{"amount":1501,"memo":"canary"}`))
		a.fails("was edited", "verify", "--key", key, a.save(strings.Replace(text, `"approver"`, `"other"`, 1)))
		a.fails("no such intent", "receipt", "aaaaaaaa")

		parsed, err := proof.ParseReceipt([]byte(text))
		rig.Must(t, err)
		rig.Lacks(t, a.run("export")+a.run("search", "--json"), parsed.Opening.Salt)
		parsed.Logs[0].Entries = parsed.Logs[0].Entries[:2]
		shortened, err := json.Marshal(parsed)
		rig.Must(t, err)
		a.fails("something was removed", "verify", "--key", key, a.save(string(shortened)))

		a.token = r.Token("auditor", []string{intent.RoleAudit}, identitytest.Claims{"tid": rig.OtherTenant})
		a.fails("no such intent", "receipt", string(paid.ID), "--evidence")
		a.token = r.Person("admin", intent.RoleAdmin).Token
		for _, command := range [][]string{{"receipt", string(paid.ID)}, {"export"}, {"search"}, {"checkpoint"}} {
			a.fails(intent.RoleAudit, command...)
		}
	})

	r.Scene("gets evidence, which is itself audited", func(t *testing.T, r *rig.Rig) {
		a := auditorAt(t, r.Node)
		asked := r.Agent("requester").Ask("pay", `{"memo":"a \u202e <memo>"}`)
		r.User(r.Token("approver", []string{"Approve"}, identitytest.Claims{"azp": identitytest.ApproverClient, "name": "The Approver"})).Approve(asked)
		key, evidence := a.run("key"), a.run("receipt", string(asked.ID), "--evidence")
		rig.Contains(t, evidence, "<memo>", `"ok": true`, "The Approver", "quorum: 1", "decide_within: 15m")
		rig.Lacks(t, evidence, "backend-secret")
		rig.Contains(t, a.run("verify", "--key", key, a.save(evidence)), "evidence in it matches")
		for old, want := range map[string]string{"<memo>": "not those that the digest binds", "quorum: 1": "policy text", "The Approver": "was edited"} {
			a.fails(want, "verify", "--key", key, a.save(strings.Replace(evidence, old, "other", 1)))
		}
		rig.Contains(t, a.run("search", "--principal", "auditor"), "evidence_exported")
	})

	r.Scene("searches, and opens the result in a spreadsheet", func(t *testing.T, r *rig.Rig) {
		a := auditorAt(t, r.Node)
		paid := pay(r.Node, `{}`)
		between := time.Now().Format(time.RFC3339Nano)
		r.Agent("=1+1").Call("read", `{}`)
		for query, want := range map[string]int{
			"": 5, "--intent " + strings.ToUpper(paid.ID.Short()): 4, "--principal approver": 1, "--principal requester": 4, "--tool read": 1,
			"--outcome Succeeded": 2, "--tool pay --outcome succeeded": 1, "--from " + between: 1, "--until " + between: 4, "--from 1h -n 0": 5,
			"-n 2": 2, "--principal outsider": 0,
		} {
			if got := strings.Count(a.run(append([]string{"search", "--json"}, strings.Fields(query)...)...), "\n"); got != want {
				t.Errorf("search %s found %d entries, want %d", query, got, want)
			}
		}
		a.fails("must be a time", "search", "--from", "03/04/2026")
		a.fails("must be one of", "search", "--outcome", "fine")
		a.fails("cursor", "search", "--cursor", "x")
		rows, err := csv.NewReader(strings.NewReader(a.run("search", "--csv", "--tool", "read"))).ReadAll()
		rig.Must(t, err)
		rig.Equal(t, rows[1][slices.Index(rows[0], "subject")], "'=1+1")
	})
}

func TestOldProofsOutliveAKey(t *testing.T) {
	t.Parallel()
	r := rig.New(t, tools)
	a := auditorAt(t, r.Node)
	paid := pay(r.Node, `{}`)
	oldKey, checkpoint, receipt := a.run("key"), a.save(a.run("checkpoint")), a.save(a.run("receipt", string(paid.ID)))
	a.run("rotate-key", "-c", r.ConfigFile())
	rig.Eventually(t, "the key is taken up", func() bool { return a.run("key") != oldKey })
	rig.Must(t, os.Remove(filepath.Join(r.Dir, "data", "keys", "audit.1.key")))
	r.Restart()

	a = auditorAt(t, r.Node)
	export := a.verified("--since", checkpoint)
	rig.Equal(t, strings.Count(export, "key_rotated"), 1)
	a.run("verify", "--key", a.run("key"), receipt)
	a.run("verify", "--key", oldKey, receipt)
	a.run("verify", "--key", a.run("key"), a.save(a.run("receipt", string(paid.ID))))
	a.fails("rotated", "verify", "--key", oldKey, a.save(export))
}

func TestCheckpointsLeaveNATS(t *testing.T) {
	t.Parallel()
	var posts atomic.Int32
	var latest atomic.Value
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); posts.Add(1) > 1 && r.Header.Get("Authorization") == "hook-secret" {
			latest.Store(string(body))
			return
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(hook.Close)
	r := rig.New(t, tools+"checkpoints: {file: kept.jsonl, every: 20ms, url: "+hook.URL+"/hook-secret, headers: {Authorization: hook-secret}}\n")
	a, kept := auditorAt(t, r.Node), filepath.Join(r.Dir, "kept.jsonl")
	pay(r.Node, `{}`)
	checkpoint := a.run("checkpoint")
	rig.Eventually(t, "the webhook has the checkpoint", func() bool { return latest.Load() == checkpoint })
	a.verified("--since", kept)
	rig.Lacks(t, r.Logs(), "hook-secret")

	// Somebody who has the key starts the log afresh.
	key := a.run("key")
	r.Stop()
	rig.Must(t, os.Rename(filepath.Join(r.Dir, "data"), filepath.Join(r.Dir, "old")))
	rig.Must(t, os.Mkdir(filepath.Join(r.Dir, "data"), 0o700))
	rig.Must(t, os.Rename(filepath.Join(r.Dir, "old", "keys"), filepath.Join(r.Dir, "data", "keys")))
	cfg, err := config.Load(r.ConfigFile())
	rig.Must(t, err)
	rig.Must(t, maintenance.Provision(t.Context(), cfg, state.Always, slog.New(slog.DiscardHandler)))
	a = auditorAt(t, r.Start())
	a.fails("rebuilt", "verify", "--key", key+a.run("key"), "--since", kept, a.save(a.verified()))
}

func TestAFloodIsCountedAtAFallingRate(t *testing.T) {
	t.Parallel()
	r := rig.New(t, tools)
	sent, start := 0, time.Now()
	for ; time.Since(start) < 4*time.Second; sent++ {
		knock(r.Node)
		time.Sleep(10 * time.Millisecond)
	}
	entries, counted := r.Audit(), 0
	for _, entry := range entries {
		counted += max(entry.Count, 1)
	}
	rig.Equal(t, counted, sent)
	// The first, the counts after 0.5, 1.5 and 3.5 seconds, and the rest.
	if len(entries) > 5 && time.Since(start) < 7*time.Second {
		t.Errorf("%d requests made %d entries", sent, len(entries))
	}
}

func TestABrokenDownloadFails(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/jsonl")
		_, _ = io.WriteString(w, "{\"index\":0}\n")
	}))
	defer proxy.Close()
	auditor{t, proxy.URL, "token"}.fails("broke off", "export")
}
