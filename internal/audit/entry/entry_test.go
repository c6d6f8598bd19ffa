package entry_test

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

func TestTimesAreReadAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2027, 3, 31, 1, 30, 0, 5, time.FixedZone("east", 2*3600))
	for want, spellings := range map[string][]string{
		"2027-01-02 13:00:00": {
			"2027-01-02 13:00", " 2027-1-2  13:00:00 ", "2027-01-02t13:00", "2027-01-02T13:00:00Z", "2027-01-02 13:00:00 UTC",
			"2027-01-02T15:00:00+02:00", "2027-01-02 08:00 -05:00", "2 jan 2027 13:00",
		},
		"2027-01-02 13:00:00.25": {"2027-01-02T13:00:00.25Z"},
		"2027-02-01":             {"2027-02", "2027-02-01", "Last  Month", "1 February 2027"},
		"2027-03-01":             {"this month"},
		"2027-03-29":             {"yesterday"},
		"2027-03-23 23:30:00":    {"7d", "7D", "1w", "7 days ago", "168h", "1 week"},
		"2027-03-30 22:00:00":    {"90m", "1h30m", "90 mins", "5400s"},
		"2027-03-30 23:29:59":    {"500ms"},
		"":                       {"", " "},
	} {
		for _, text := range spellings {
			at, err := entry.ParseTime("from", text, now)
			again, _ := entry.ParseTime("from", entry.FormatTime(at), now)
			if got := entry.FormatTime(at); err != nil || got != want || !again.Equal(at) {
				t.Errorf("%q is %q and then %v (%v), want %q", text, got, again, err, want)
			}
		}
	}
	for _, text := range []string{"03/04/2027", "2027-02-30", "-7d", "7", "1 month", "2027-01-02 13:00 EST", "999999w"} {
		if at, err := entry.ParseTime("from", text, now); err == nil {
			t.Errorf("%q is taken for %v", text, at)
		}
	}
}

func TestASummaryOfFormat1HidesNoEvent(t *testing.T) {
	old := entry.Summary{Terms: binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte("ours\n\n")))}
	var z entry.Summarizer
	z.Add(&entry.Entry{Tenant: "ours", Event: "decided", Verdict: intent.Deny})
	passes := func(verdict intent.Verdict, s entry.Summary) bool {
		return entry.Filter{Tenant: "ours", Events: []string{"decided"}, Verdict: verdict}.Screen()(s)
	}
	if got := []bool{passes(intent.Approve, old), passes(intent.Approve, z.Summary), passes(intent.Deny, z.Summary)}; !slices.Equal(got, []bool{true, false, true}) {
		t.Errorf("an old summary, a new one without the verdict and one with it pass as %v", got)
	}
}

func TestEveryEventCanBeSearchedFor(t *testing.T) {
	declared := regexp.MustCompile(`(?:Action|EventType) += "(\w+)"|(?:Event: |\.Event\b[\w., ]* = |halt\(|grant\(|allowance\()"(\w+)"`)
	var found []string
	for _, dir := range []string{".", "../../intent", "../../../services/audit"} {
		files, _ := filepath.Glob(dir + "/*.go")
		for _, file := range slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") }) {
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range declared.FindAllStringSubmatch(string(source), -1) {
				found = append(found, match[1]+match[2])
			}
		}
	}
	if !slices.Contains(found, "halted") {
		t.Fatalf("only %v were found in the source", found)
	}
	if missing := slices.DeleteFunc(found, func(event string) bool { return slices.Contains(entry.Events, event) }); len(missing) > 0 {
		t.Errorf("entry.Events lacks %v", missing)
	}
}

func TestAnEnrolmentIsNotMadeForWhoeverVouched(t *testing.T) {
	e := entry.Entry{Event: "passkey_enrolled", Subject: "newcomer", Caller: "admin"}
	cell := func(column string) string { return e.CSV()[slices.Index(entry.CSVHeader, column)] }
	if got := append(e.Details(strings.ToUpper), cell("caller"), cell("vouched_by")); !slices.Equal(got, []string{"vouched for by ADMIN", "", "admin"}) {
		t.Errorf("it reads as %q", got)
	}
}
