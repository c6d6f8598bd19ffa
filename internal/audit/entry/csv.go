package entry

import (
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/nodgate/nodgate/internal/inert"
)

// CSVHeader names the columns of [Entry.CSV].
var CSVHeader = []string{
	"index", "time", "event", "status", "tenant", "subject", "client", "caller", "tool", "intent", "digest",
	"policy", "rule", "verdict", "channel", "outcome", "code", "duration_ms", "count", "fields",
}

// CSV returns the entry as cells that a spreadsheet will not evaluate or round.
func (e *Entry) CSV() []string {
	cells := []string{strconv.FormatUint(e.Index, 10), e.Time.Format(time.RFC3339Nano)}
	for _, text := range []string{
		e.Event, string(e.Status), e.Tenant, e.Subject, e.Client, e.Caller, e.Tool, string(e.Intent), string(e.Digest),
		e.Policy, e.Rule, string(e.Verdict), e.Channel, string(e.Outcome), string(e.Code),
	} {
		cells = append(cells, cell(text))
	}
	return append(cells, strconv.FormatInt(e.DurationMS, 10), strconv.Itoa(max(e.Count, 1)), cell(string(e.Fields)))
}

// semicolons keeps a formula from starting a cell where a spreadsheet splits at semicolons.
var semicolons = strings.NewReplacer(";=", ";'=", ";+", ";'+", ";-", ";'-", ";@", ";'@", `;"`, `;'"`, "; ", ";' ")

func cell(text string) string {
	text = semicolons.Replace(inert.Text(text))
	_, notNumber := strconv.ParseFloat(text, 64)
	first, _ := utf8.DecodeRuneInString(text)
	if text != "" && (notNumber == nil || !unicode.IsLetter(first) && !unicode.IsDigit(first) && first != '{') {
		return "'" + text
	}
	return text
}
