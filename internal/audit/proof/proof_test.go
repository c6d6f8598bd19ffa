package proof_test

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/nodgate/nodgate/internal/audit/proof"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	signer = must(proof.NewSigner("log", ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))))
	keys   = must(proof.ParseKeys(signer.Public))
)

// A log makes up its entries: every tenth is another tenant's, and the one after it is nobody's.
type log struct {
	origin, tool string
	size         int64
}

func (l log) entry(i int64) (tenant string, line []byte) {
	tenant = []string{"theirs", "", "ours"}[min(i%10, 2)]
	return tenant, fmt.Appendf(nil, `{"index":%d,"id":"%[1]d","time":"2026-03-01T09:00:00.123456789Z","event":"decided","status":"approved","tenant":%q,`+
		`"subject":"%036[1]d","client":"%036[1]d","caller":"%036[1]d","tool":%[3]q,"intent":"%032[1]d","digest":"sha256:%064[1]d",`+
		`"policy":"%016[1]d","verdict":"approve","channel":"api","nonce":"%026[1]d"}`, i, tenant, l.tool)
}

func (l log) leaf(i int64) proof.Leaf {
	tenant, line := l.entry(i)
	return proof.NewLeaf(i, tenant, line)
}

func (l log) checkpoint() string {
	var tree proof.Tree
	for i := range l.size {
		tree.Append(l.leaf(i).Hash())
	}
	return must(signer.Checkpoint(l.origin, tree))
}

func (l log) export(out io.Writer, tenant, checkpoint string) error {
	exporter := must(proof.NewExporter(out, signer, keys, tenant, checkpoint))
	for i := range l.size {
		if err := exporter.Add(l.entry(i)); err != nil {
			return err
		}
	}
	return exporter.Close()
}

func (l log) lines(tenant string) []string {
	var out strings.Builder
	must(0, l.export(&out, tenant, l.checkpoint()))
	return slices.Collect(strings.Lines(out.String()))
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if (err == nil) != (phrase == "") || err != nil && !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want %q", err, phrase)
	}
}

func TestTheFrontierGivesTheRootOfTheWholeTree(t *testing.T) {
	var tree proof.Tree
	var stored []tlog.Hash
	all := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	for i := range int64(300) {
		if got, want := must(tree.Root()), must(tlog.TreeHash(i, all)); got != want {
			t.Fatalf("the root of %d leaves is %v, want %v", i, got, want)
		}
		leaf := log{}.leaf(i)
		stored = append(stored, must(tlog.StoredHashes(i, leaf[:], all))...)
		tree.Append(leaf.Hash())
	}
}

func TestExportsOfAnySizeVerify(t *testing.T) {
	for _, size := range []int64{0, 1, 1023, 1024, 1025, 2048} {
		text := strings.Join(log{"log", "pay", size}.lines("ours"), "")
		for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n\r\n"), strings.TrimSpace(text)} {
			export, err := keys.VerifyExport(strings.NewReader(saved), nil)
			if err != nil || export.Size != size || export.Hidden != (size+9)/10 || export.Tenant != "ours" || strings.Contains(text, "theirs") {
				t.Errorf("an export of %d entries gave %+v, %v", size, export, err)
			}
		}
	}
}

func TestTamperingIsNamed(t *testing.T) {
	l := log{"log", "pay", 1100}
	good, theirs := l.lines("ours"), l.lines("theirs")
	// Entry n is good[n+1] up to the second seal, which is good[1025].
	splice := func(from, to int, with ...string) []string { return slices.Concat(good[:from], with, good[to:]) }
	hide := func(i int64, leaf proof.Leaf) string {
		return fmt.Sprintf("{\"hidden\":%q,\"index\":%d}\n", base64.StdEncoding.EncodeToString(leaf[:]), i)
	}
	_, fifth := l.entry(5)
	_, tenth := l.entry(10)
	end := len(good)
	for want, lines := range map[string][]string{
		"line 7: entry 5 was edited":                          splice(6, 7, strings.Replace(good[6], "approve", "deny", 1)),
		"line 12: entry 10 was edited":                        splice(11, 12, hide(10, proof.NewLeaf(10, "theirs", append(tenth, ' ')))),
		"line 7: entry 5 was removed":                         splice(6, 7),
		"line 1102: entry 1099 was removed":                   splice(end-2, end-1),
		"entry 5 belongs here, and is on line 8":              splice(6, 8, good[7], good[6]),
		"line 8: this line was inserted before entry 6":       splice(7, 7, good[6]),
		"line 1103: this line was appended after the log":     splice(end-1, end-1, good[6]),
		"line 1104: this line was appended after the check":   splice(end, end, good[6]),
		"entry 5 is this tenant's to see":                     splice(6, 7, theirs[6]),
		"entry 1 is this tenant's to see":                     splice(2, 3, hide(1, l.leaf(1))),
		"7: entry 5 was edited":                               splice(6, 7, hide(5, proof.NewLeaf(5, "theirs", fifth))),
		"line 1: the seal cannot be trusted":                  splice(0, 1, strings.Replace(good[0], "ours", "theirs", 1)),
		"line 1026: this seal is from another export":         slices.Concat(good[:1025], theirs[1025:]),
		"line 1026: the seal before entry 1024 was removed":   splice(1025, 1026),
		"entries 0 to 1023 were removed":                      good[1025:],
		"an export starts with a seal":                        good[1:],
		"cut off after line 1102, with 1100 of 1100 entries":  good[:end-1],
		"line 7: the file is cut off in entry 5":              splice(6, end, good[6][:40]),
		"the entries are not those that this checkpoint sign": splice(end-1, end, string(must(proof.CheckpointLine(log{"log", "pay", 3}.checkpoint())))),
		"the file is empty":                                   nil,
	} {
		_, err := keys.VerifyExport(strings.NewReader(strings.Join(lines, "")), nil)
		wantError(t, err, want)
	}
	stranger := must(proof.NewSigner("log", ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize))))
	_, err := proof.Keys{stranger}.VerifyExport(strings.NewReader(strings.Join(good, "")), nil)
	wantError(t, err, "not among the keys given")
	wantError(t, log{"log", "other", 1100}.export(io.Discard, "ours", l.checkpoint()), "not those that the checkpoint signs")
}

func TestAnEarlierCheckpointShowsTruncationAndRebuilding(t *testing.T) {
	earlier := log{"log", "pay", 20}
	signed := earlier.checkpoint()
	for _, saved := range []string{signed, "\ufeff" + strings.ReplaceAll(signed, "\n", "\r\n"), strings.Join(earlier.lines("ours"), "")} {
		since := must(keys.ReadCheckpoints(strings.NewReader(saved)))
		for later, want := range map[log]string{
			earlier: "", {"log", "pay", 30}: "", {"log", "pay", 19}: "truncated", {"log", "other", 30}: "rebuilt", {"log/2", "pay", 30}: "rebuilt or restored",
		} {
			_, err := keys.VerifyExport(strings.NewReader(strings.Join(later.lines("ours"), "")), since)
			wantError(t, err, want)
		}
	}
	_, err := keys.ReadCheckpoints(strings.NewReader(strings.Replace(signed, "\n20\n", "\n2\n", 1)))
	wantError(t, err, "was edited")
}

func BenchmarkVerifyExport(b *testing.B) {
	l, path := log{"log", "send_payment", 1_000_000}, filepath.Join(b.TempDir(), "audit.jsonl")
	file := must(os.Create(path))
	defer func() { _ = file.Close() }()
	out := bufio.NewWriter(file)
	must(0, l.export(out, "ours", l.checkpoint()))
	must(0, out.Flush())
	for b.Loop() {
		must(file.Seek(0, io.SeekStart))
		must(keys.VerifyExport(file, nil))
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(l.size)*float64(b.N)/b.Elapsed().Seconds(), "entries/s")
	b.ReportMetric(float64(memory.Sys)/(1<<20), "MiB-from-OS")
}
