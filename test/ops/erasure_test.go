package ops_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/backup"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/keysheets"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/test/rig"
)

// onStoppedStore returns a janitor that has an embedded store to itself.
func onStoppedStore(t *testing.T) (*rig.Rig, *sweeper) {
	r := rig.Prepare(t, retained)
	r.Start().Stop()
	return r, newSweeper(r)
}

// A hookedRemover calls before ahead of each removal, and fails it with that.
type hookedRemover struct {
	log.Remover
	before func() error
}

func (h hookedRemover) Erase(ctx context.Context, seq uint64) error {
	if err := h.before(); err != nil {
		return err
	}
	return h.Remover.Erase(ctx, seq)
}

func (h hookedRemover) Purge(ctx context.Context, filter string, below uint64) error {
	if err := h.before(); err != nil {
		return err
	}
	return h.Remover.Purge(ctx, filter, below)
}

var errCrash = errors.New("crash")

func TestAnErasureThatACrashCutShortIsFinished(t *testing.T) {
	t.Parallel()
	for name, crash := range map[string]func(t *testing.T, r *rig.Rig, s *sweeper){
		"between a sheet's new copy and the erasure of the old": func(t *testing.T, _ *rig.Rig, s *sweeper) {
			s.Records.Sheets = hookedRemover{s.Records.Sheets, func() error { return errCrash }}
			if err := s.Sweep(t.Context(), time.Now().Add(31*day), time.Hour); !errors.Is(err, errCrash) {
				t.Fatal(err)
			}
			s.close()
		},
		"inside NATS, between the tombstone and the overwrite": func(t *testing.T, r *rig.Rig, s *sweeper) {
			block := filepath.Join(r.Dir, "data", "jetstream", "$G", "streams", "KEYS", "msgs", "1.blk")
			var before []byte
			s.Records.Sheets = hookedRemover{s.Records.Sheets, func() (err error) { before, err = os.ReadFile(block); return err }}
			s.after(31 * day)
			s.close()
			after, err := os.ReadFile(block)
			rig.Must(t, err)
			rig.Must(t, os.WriteFile(block, slices.Concat(before, after[len(before):]), 0o600))
			rig.Must(t, os.WriteFile(block+".tmp", before, 0o600))
			rig.Must(t, os.WriteFile(filepath.Join(filepath.Dir(block), "1.new"), before, 0o600))
			rig.Must(t, os.Remove(filepath.Join(filepath.Dir(block), "index.db")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, s := onStoppedStore(t)
			due, kept := s.withdrawn("plain", 1)[0], s.withdrawn("long", 1)[0]
			salt := s.saltOf(due)
			s.skipAudit()
			if crash(t, r, s); !onDisk(t, r.Dir, salt) {
				t.Fatal("the crash left nothing to do")
			}
			s = newSweeper(r)
			s.skipAudit()
			if s.after(31 * day); onDisk(t, r.Dir, salt) || s.has(due) {
				t.Error("the salt or the intent is still there")
			}
			s.close()
			newSweeper(r).saltOf(kept)
		})
	}
}

func TestRacingJanitorsLeaveNoCopyOfASheet(t *testing.T) {
	t.Parallel()
	r, s := onStoppedStore(t)
	slot, salt, err := keysheets.New(s.Records.KeysLog).Take()
	rig.Must(t, err)
	second := keysheets.Destroyer{Log: s.Records.KeysLog, Remover: s.Records.Sheets, Permit: func(context.Context) error { return nil }}
	first, raced := second, false
	// The first has found that nothing of the sheet is left to keep, when the second stores a copy that lacks only one slot.
	first.Permit = func(ctx context.Context) error {
		if raced {
			return nil
		}
		raced = true
		return second.Destroy(ctx, slot.Sheet, func(other keysheets.Slot) bool { return other.Index == slot.Index+1 })
	}
	before := onDisk(t, r.Dir, string(salt))
	rig.Must(t, first.Destroy(t.Context(), slot.Sheet, func(keysheets.Slot) bool { return true }))
	if !before || onDisk(t, r.Dir, string(salt)) {
		t.Errorf("the salt is on disk before: %t, and after", before)
	}
}

// A hookedLog calls before ahead of each append.
type hookedLog struct {
	log.Log
	before func()
}

func (h hookedLog) Append(ctx context.Context, w log.Write) (uint64, error) {
	h.before()
	return h.Log.Append(ctx, w)
}

func TestABackupThatBeginsAsASheetIsRewrittenKeepsTheOldCopy(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, retained)
	r.Node = r.Start()
	agent := r.Agent("requester")
	id := agent.Call(api.ToolWithdraw, rig.ByID(agent.Ask("plain", `{}`).ID)).Want(intent.Withdrawn).ID
	agent.Await(id)
	r.Stop()
	r.YAML = "retention: 1ms\n" + retained // Only now, or the gateway's own janitor could come first.
	s := newSweeper(r)
	salt := s.saltOf(id)
	s.skipAudit()
	s.Records.KeysLog = hookedLog{s.Records.KeysLog, func() {
		rig.Must(t, backup.Write(t.Context(), io.Discard, s.state.Store, s.state.Keys.Dir))
	}}
	if s.after(time.Second); !onDisk(t, r.Dir, salt) {
		t.Error("a sheet was erased under a backup's hold")
	}
	if s.after(2 * time.Minute); onDisk(t, r.Dir, salt) {
		t.Error("the old copy outlasted the hold")
	}
}

func TestSaltsThatNoIntentHasGoOnceTheirSheetIsClosed(t *testing.T) {
	t.Parallel()
	r, s := onStoppedStore(t)
	kept := s.withdrawn("long", 1)[0]
	_, abandoned, err := s.state.Intents.Sheets.Take()
	rig.Must(t, err)
	s.skipAudit()
	if s.after(31 * day); !onDisk(t, r.Dir, string(abandoned)) {
		t.Fatal("a salt went while an intent that has it could still be on its way")
	}
	if s.after(40 * day); onDisk(t, r.Dir, string(abandoned)) {
		t.Error("an abandoned salt is still there")
	}
	s.saltOf(kept)
	s.after(101 * day)
	if sheet, err := s.Records.KeysLog.Last(t.Context(), "nodgate.sheet.*"); sheet != nil || err != nil {
		t.Errorf("with every intent gone, a sheet is left: %v", err)
	}
}

func TestTextThatIsStillInMemoryIsNotServed(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, retained)
	r.NATSURL = startNATS(t, false).ClientURL()
	r.Start(gateway.Audit)
	s := newSweeper(r)
	// The first is reached from the second, which has followed it on their subject.
	ids := append(s.withdrawn("plain", 1), s.withdrawn("plain", 1)...)
	s.skipAudit()
	s.Records.Intents = hookedRemover{s.Records.Intents, func() error { return errCrash }}
	listed := func() int {
		page, err := s.View.List(t.Context(), intents.Query{Viewer: intent.Principal{Tenant: rig.Tenant, Subject: "requester"}, Limit: 10}, nil)
		rig.Must(t, err)
		return len(page.Intents)
	}
	if !s.has(ids[0]) || !s.has(ids[1]) || listed() != 2 {
		t.Fatal("the intents are not there to begin with")
	}
	if err := s.Sweep(t.Context(), time.Now().Add(31*day), time.Hour); !errors.Is(err, errCrash) {
		t.Fatal(err)
	}
	if s.has(ids[0]) || s.has(ids[1]) || listed() != 0 {
		t.Error("an intent whose key is destroyed is served by the process that wrote it")
	}
}

func TestARunningGatewayServesNothingOfAPurgedIntent(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, retained)
	r.NATSURL = startNATS(t, false).ClientURL()
	r.Node = r.Start()
	agent, approver, auditor := r.Agent("requester"), r.Person("approver", "Approve"), r.Person("auditor", intent.RoleAudit)
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"n":8675309}`))
	asked := agent.Ask("plain", `{"n":8675309}`)
	approver.Approve(asked)
	agent.Await(asked.ID)
	r.Audit()
	id := string(asked.ID)
	showing := func() (count int) {
		for _, answer := range [][]byte{
			approver.Do(http.MethodGet, "/v1/intents/"+id, nil).Body, approver.Do(http.MethodGet, "/v1/intents", nil).Body,
			auditor.Do(http.MethodGet, "/v1/audit/evidence/"+id, nil).Body, []byte(agent.Call(api.ToolAwait, rig.ByID(asked.ID)).Text),
		} {
			count += min(bytes.Count(answer, []byte("8675309")), 1)
		}
		return count
	}
	rig.Equal(t, showing(), 4)
	newSweeper(r).after(31 * day)
	rig.Equal(t, showing(), 0)
}

func TestKeysAreDestroyedAheadOfABacklogOfRecords(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, retained)
	r.NATSURL = startNATS(t, false).ClientURL()
	r.Start().Stop()
	s := newSweeper(r)
	due := s.withdrawn("plain", 2400)
	kept, last := s.withdrawn("long", 1)[0], due[len(due)-1]
	s.skipAudit()
	var purges atomic.Int64
	s.Records.Intents = hookedRemover{s.Records.Intents, func() error { purges.Add(1); return nil }}
	rig.Must(t, s.Sweep(t.Context(), time.Now().Add(31*day), 0))
	if s.has(last) || !s.has(kept) || purges.Load() >= 2400 {
		t.Errorf("after %d purges, the backlog's last intent is there: %t", purges.Load(), s.has(last))
	}
	s.after(31 * day)
	rig.Equal(t, s.records("nodgate.intent.>"), 2)
}
