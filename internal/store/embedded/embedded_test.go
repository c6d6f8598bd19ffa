package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/store/log"
)

// These tests look inside, because all that they guard fails quietly: a batch that
// NATS no longer takes is written one by one, and only the speed would show it.

const name = "TEST"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB) *streamLog {
	s, err := Start(t.TempDir(), Streams{Batched: []string{name}}, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(s.Close)
	conn, err := s.Connect()
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.NewWithAPIPrefix(conn, "$JS.API.")
	must(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: name, Subjects: []string{"test.*"}, AllowAtomicPublish: true, AllowDirect: true})
	must(t, err)
	return s.Log(log.NewStream(js, name, 1)).(*streamLog)
}

// sendBatch begins the subjects test.0 to test.7.
func sendBatch(l *streamLog) (members []*member) {
	for n := range 8 {
		members = append(members, &member{Write: log.NewWrite(fmt.Sprint("test.", n), 0, []byte("data")), done: make(chan struct{})})
	}
	l.group.send(members)
	return members
}

func wantOneBatch(t *testing.T, l *streamLog, members []*member) {
	t.Helper()
	batches := map[string]bool{}
	for _, m := range members {
		stored, err := l.Last(t.Context(), m.Subject)
		if err != nil || stored == nil || stored.Seq != m.Seq || stored.Token() != m.Token() {
			t.Fatalf("%s was told of record %d, and has %+v, %v", m.Subject, m.Seq, stored, err)
		}
		batches[stored.Header.Get("Nats-Batch-Id")] = true
	}
	if len(batches) != 1 || batches[""] {
		t.Errorf("the writes went in the batches %v", batches)
	}
}

func TestAfterAConflictTheOthersGoAgainAsABatch(t *testing.T) {
	t.Parallel()
	for _, loser := range []int{0, 3, 7} {
		l := start(t)
		_, err := l.Append(t.Context(), log.NewWrite(fmt.Sprint("test.", loser), 0, nil))
		must(t, err)
		members := sendBatch(l)
		if _, err := l.Append(t.Context(), members[loser].Write); members[loser].Seq != 0 || !errors.Is(err, log.ErrConflict) {
			t.Errorf("the loser was told of record %d, and then %v", members[loser].Seq, err)
		}
		wantOneBatch(t, l, append(members[:loser], members[loser+1:]...))
	}
}

func TestABatchIsStagedInMemoryAndStoredOnDisk(t *testing.T) {
	t.Parallel()
	l := start(t)
	staging := l.group.staging
	if staging.prepare(); staging.made == nil {
		if _, err := os.Stat(ramDisk); err == nil {
			t.Fatal("no staging was made")
		}
		t.Skip("this system has no RAM disk")
	}
	dir, long := staging.lock.Path(), time.Unix(1, 0)
	must(t, os.Chtimes(dir, long, long))
	members := sendBatch(l)
	block, err := os.ReadFile(filepath.Join(l.server.streamDir(name), "msgs", "1.blk"))
	must(t, err)
	if _, highest := scanFirst(block); highest != uint64(len(members)) {
		t.Errorf("when the batch was acknowledged, its file had %d records", highest)
	}
	wantOneBatch(t, l, members)
	if target, _ := os.Readlink(staging.link); target != dir {
		t.Errorf("the server has replaced the link to %s", dir)
	}
	if info, err := os.Stat(dir); err != nil || info.ModTime().Equal(long) {
		t.Errorf("the server staged nothing in %s: %v", dir, err)
	}
	if sweepStagings(); !exists(dir) {
		t.Error("a staging that is in use was swept away")
	}
	if l.server.Close(); exists(dir) {
		t.Error("the staging outlives its server")
	}
}

func scanFirst(block []byte) (good int, highest uint64) {
	good = scanBlock(block, blockSum(name, 1), func(_ []byte, seq uint64) { highest = max(highest, seq) })
	return good, highest
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestAFailedServerIsBelievedInNothing(t *testing.T) {
	t.Parallel()
	l, ctx := start(t), t.Context()
	w := log.NewWrite("test.a", 0, nil)
	_, err := l.Append(ctx, w)
	must(t, err)
	followed := followedLog{&streamLog{Stream: l.Stream, server: l.server, tail: &tail{known: true}}}
	l.server.logger.Errorf("Critical write error: %v", "no space left on device")
	for _, l := range []log.Log{l, followed} {
		_, repeat := l.Append(ctx, w)
		_, last := l.Last(ctx, w.Subject)
		_, next := l.Next(ctx, w.Subject, 1)
		_, scan := l.Scan(ctx, w.Subject, 1, 1)
		_, end := l.End(ctx, w.Subject)
		for method, err := range map[string]error{"Append": repeat, "Last": last, "Next": next, "Scan": scan, "End": end} {
			if !errors.Is(err, log.ErrUnavailable) {
				t.Errorf("%s of %T gave %v", method, l, err)
			}
		}
	}
}

// The seed is a block that the server wrote, so this also notices a change in its format.
func FuzzBlock(f *testing.F) {
	l := start(f)
	_, err := l.Append(f.Context(), log.NewWrite("test.a", 0, []byte("with headers")))
	must(f, err)
	_, err = l.JetStream().Publish(f.Context(), "test.b", []byte("without"))
	must(f, err)
	block, err := os.ReadFile(filepath.Join(l.server.streamDir(name), "msgs", "1.blk"))
	must(f, err)
	if good, highest := scanFirst(block); good != len(block) || highest != 2 {
		f.Fatalf("%d of %d bytes are good, up to record %d", good, len(block), highest)
	}
	f.Add(block)
	f.Fuzz(func(t *testing.T, data []byte) {
		if good, highest := scanFirst(data); good > len(data) || highest > 2 {
			t.Errorf("%d of %d bytes are good, up to record %d", good, len(data), highest)
		}
	})
}

// A link to nothing stands for a file that the server deletes between the listing and the sync.
func TestALoadedStreamIsSyncedWhileItsPurgedFilesGo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, purgedDir), 0o700))
	must(t, os.Symlink("gone", filepath.Join(dir, purgedDir, "1.blk")))
	must(t, syncTree(dir))
	must(t, os.Symlink("gone", filepath.Join(dir, "1.blk")))
	if err := syncTree(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with one of the stream's own files gone, got %v", err)
	}
}
