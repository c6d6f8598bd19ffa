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
	"step_up", "quorum", "observed", "plan", "left_out", "amends", "successor", "exit_code", "order", "vouched_by",
}

// CSV returns the entry as cells that a spreadsheet will not evaluate or round.
func (e *Entry) CSV() []string {
	caller := e.Caller
	if e.Voucher() != "" {
		caller = ""
	}
	cells := []string{strconv.FormatUint(e.Index, 10), e.Time.Format(time.RFC3339Nano)}
	for _, text := range []string{
		e.Event, string(e.Status), e.Tenant, e.Subject, e.Client, caller, e.Tool, string(e.Intent), string(e.Digest),
		e.Policy, e.Rule, string(e.Verdict), e.Channel, string(e.Outcome), string(e.Code),
	} {
		cells = append(cells, Cell(text))
	}
	return append(cells, strconv.FormatInt(e.DurationMS, 10), strconv.Itoa(max(e.Count, 1)), Cell(string(e.Fields)),
		Cell(e.StepUp), NumberCell(e.Quorum), NumberCell(e.Observed), Cell(string(e.Plan)), strconv.FormatBool(e.LeftOut),
		Cell(string(e.Amends)), Cell(string(e.Successor)), NumberCell(e.ExitCode), Cell(e.Object), Cell(e.Voucher()))
}

// semicolons keeps a formula from starting a cell where a spreadsheet splits at semicolons.
var semicolons = strings.NewReplacer(";=", ";'=", ";+", ";'+", ";-", ";'-", ";@", ";'@", `;"`, `;'"`, "; ", ";' ")

// Cell returns text that a spreadsheet will show as it is.
func Cell(text string) string {
	text = semicolons.Replace(inert.Text(text))
	_, notNumber := strconv.ParseFloat(text, 64)
	first, _ := utf8.DecodeRuneInString(text)
	if text != "" && (notNumber == nil || !unicode.IsLetter(first) && !unicode.IsDigit(first) && first != '{') {
		return "'" + text
	}
	return text
}

// NumberCell is empty for nil.
func NumberCell(n *int) string {
	if n == nil {
		return ""
	}
	return strconv.Itoa(*n)
}
