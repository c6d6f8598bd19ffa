package upgrade_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"mime/multipart"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAnUpgradeThatCannotBeMadeLeavesTheStoreToTheRelease(t *testing.T) {
	t.Parallel()
	s := newSite(t, true)
	s.serve(released(t))
	waiting := s.agent().Ask("cancel_order", order("waits"))
	rig.Contains(t, s.refusal(today(t), "serve"), "still running", "The store is as it was")
	s.agent().Ask("cancel_order", order("meanwhile"))
	s.process.Stop()

	for _, name := range []string{"decision.key", "call.key", "audit.1.key"} {
		rig.Must(t, os.Rename(s.keyFile(name), s.keyFile("away")))
		rig.Contains(t, s.refusal(today(t), "serve"), "has format 1", "run nodgate provision", "lacks")
		rig.Must(t, os.Rename(s.keyFile("away"), s.keyFile(name)))
	}

	// This shows only once the streams are closed, and most are copied.
	_, conn := s.connect()
	defer conn.Close()
	limit := func(spare int64) int64 {
		info, err := conn.Info(t.Context(), store.Intents)
		rig.Must(t, err)
		info.Config.MaxBytes = int64(info.State.Bytes) + spare
		_, err = conn.JetStream.UpdateStream(t.Context(), info.Config)
		rig.Must(t, err)
		return info.Config.MaxBytes
	}
	limit(1)
	rig.Contains(t, s.refusal(today(t), "provision"), "raise its max_bytes", "The store is as it was")
	raised := limit(1 << 30)

	s.serve(released(t))
	s.approve(s.agent(), waiting).Want(intent.Succeeded)
	s.process.Stop()
	s.serve(today(t))
	s.agent().Await(waiting.ID).Want(intent.Succeeded, canaryResult)
	info, err := conn.Info(t.Context(), store.Intents)
	rig.Must(t, err)
	rig.Equal(t, info.Config.MaxBytes, raised)
}

func TestAnUpgradeLooksForRoomFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	nats := s.StartNATS()
	s.serve(released(t))
	s.agent().Ask("cancel_order", order("waits"))
	s.process.Stop()
	account := nats.GlobalAccount()
	limits := server.JetStreamAccountLimits{MaxMemory: -1, MaxStore: int64(account.JetStreamUsage().Store) + 2048, MaxStreams: -1, MaxConsumers: -1}
	rig.Must(t, account.UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": limits}))
	rig.Contains(t, s.refusal(today(t), "provision"), "for a while", "the NATS account's storage limit", "The store is as it was")
}

func TestAForgedDirectiveStillCountsForNothingAndALostOneHalts(t *testing.T) {
	t.Parallel()
	s := newSite(t, true)
	s.serve(released(t))
	_, conn := s.connect()
	defer conn.Close()
	stream := log.NewStream(conn.JetStream, store.Intents, 1)
	halt := func(tool string) *log.Record {
		post(s.admin(), "/v1/halts", api.HaltRequest{Tool: tool, Reason: canaryHalt})
		record, err := stream.Last(t.Context(), directives.Subject(s.Tenant))
		rig.Must(t, err)
		return record
	}
	genuine := halt("delete_order")
	_, err := stream.Append(t.Context(), log.NewWrite(genuine.Subject, genuine.Seq,
		[]byte(strings.NewReplacer("delete_order", "cancel_order", `"number":1`, `"number":2`).Replace(string(genuine.Data)))))
	rig.Must(t, err)
	_, err = stream.Append(t.Context(), log.NewWrite("nodgate.intent.no.key", 0, []byte(`{"request":`+canaryArguments)))
	rig.Must(t, err)
	s.Tenant = rig.OtherTenant
	lost := halt("pay")
	halt("wire")
	s.process.Stop()
	rig.Must(t, stream.Erase(t.Context(), lost.Seq))

	s.serve(today(t))
	s.wantSealed()
	rig.Contains(t, s.Logs(), `"forged_directives":1,"other_records":1`)
	s.agent().Call("cancel_order", order("any")).WantRefusal(intent.CodeHalted, "gap-1")
	s.Tenant = rig.Tenant
	s.agent().Ask("cancel_order", order("any"))
	s.agent().Call("delete_order", order("any")).WantRefusal(intent.CodeHalted, canaryHalt)
	halt("pay")
	s.agent().Ask("cancel_order", order("next"))
}

func TestAnUpgradeDoesNotHideThatRecordsWereLost(t *testing.T) {
	t.Parallel()
	s := newSite(t, true)
	s.serve(released(t))
	s.approve(s.agent(), s.agent().Ask("pay", payment("INV-1", 1))).Want(intent.Succeeded)
	s.process.Stop()
	_, conn := s.connect()
	defer conn.Close()
	info, err := conn.Info(t.Context(), store.Ledger)
	rig.Must(t, err)
	rig.Must(t, conn.JetStream.DeleteStream(t.Context(), store.Ledger))
	rig.Contains(t, s.refusal(today(t), "serve"), "has lost data", "streams are missing")
	_, err = conn.JetStream.CreateStream(t.Context(), info.Config)
	rig.Must(t, err)
	rig.Contains(t, s.refusal(today(t), "serve"), "has lost data", "LEDGER ends at record 0")
}

// edited returns a copy of a format 1 backup, with a right checksum, in which one text stands for another of its length.
func edited(t *testing.T, path, from, to string) string {
	data, err := os.ReadFile(path)
	rig.Must(t, err)
	first, _, _ := bytes.Cut(data, []byte("\n"))
	boundary, out := strings.Fields(string(first))[4], bytes.NewBufferString(string(first)+"\n")
	parts, copies := multipart.NewReader(bytes.NewReader(data[:bytes.LastIndex(data, []byte("sha256:"))]), boundary), multipart.NewWriter(out)
	rig.Must(t, copies.SetBoundary(boundary))
	for part, err := parts.NextRawPart(); err == nil; part, err = parts.NextRawPart() {
		snapshot, err := io.ReadAll(s2.NewReader(part))
		rig.Must(t, err)
		w, err := copies.CreatePart(part.Header)
		rig.Must(t, err)
		packed := s2.NewWriter(w)
		rig.Must(t, packed.EncodeBuffer(bytes.Replace(snapshot, []byte(from), []byte(to), 1)))
		rig.Must(t, packed.Close())
	}
	rig.Must(t, copies.Close())
	fmt.Fprintf(out, "sha256:%x\n", sha256.Sum256(out.Bytes()))
	path = filepath.Join(t.TempDir(), "edited.backup")
	rig.Must(t, os.WriteFile(path, out.Bytes(), 0o600))
	return path
}

func TestAFormat1BackupIsHeldAgainstTheKeys(t *testing.T) {
	t.Parallel()
	f, other := fill(newSite(t, false)), newSite(t, false)
	other.serve(released(t))
	other.saveAudit("key")
	stranger := other.successor(t, false)
	rig.Contains(t, stranger.refusal(today(t), "restore", f.backup), "another gateway's backup", "decision.key", "call.key", "audit.N.key")

	s := f.successor(t, false)
	rig.Contains(t, s.refusal(today(t), "restore", edited(t, f.backup, canaryHalt, strings.ToUpper(canaryHalt))), "a directive that the decision key did not sign")
	rig.Contains(t, s.refusal(today(t), "restore", edited(t, f.backup, `"event":"requested"`, `"event":"withdrawn"`)), "is not as the audit key signed it")
	for _, refused := range []*site{stranger, s} {
		_, err := os.Stat(filepath.Join(refused.Dir, "data", "jetstream"))
		rig.Equal(t, os.IsNotExist(err), true)
	}
	s.run("restore", "-c", s.ConfigFile(), edited(t, f.backup, canaryHalt, canaryHalt))
}
