package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
)

// Inventory lists the tools, and then whatever needs an administrator.
func Inventory(inventory api.Inventory) string {
	rows := [][]string{{"TOOL", "STATE", "BACKEND", "OWNER", "ROLES", "APPROVAL", "LIMITS"}}
	var notes []string
	for _, tool := range inventory.Tools {
		row := []string{tool.Name, string(tool.State), tool.Backend}
		if tool.Permit {
			row[2] = "(permit)"
		}
		if tool.Approval != nil && tool.Approval.Observe {
			notes = append(notes, inert.Text("NOT ENFORCED: "+tool.Name+" is only observed, so its calls run without anybody's approval."))
		}
		if tool.State == api.Unusable {
			notes = append(notes, inert.Text(tool.Name+" is unusable: "+tool.Problem))
		} else {
			row = append(row, cmp.Or(tool.Owner, "-"), cmp.Or(strings.Join(tool.Roles, "+"), "anyone"),
				toolApproval(tool.Approval), cmp.Or(strings.Join(tool.Limits, "; "), "UNLIMITED"))
		}
		rows = append(rows, row)
	}
	for _, upstream := range inventory.Upstreams {
		if upstream.Problem != "" {
			notes = append(notes, inert.Text(upstream.Name+" is unavailable: "+upstream.Problem+". The executor's log says more."))
		}
		if len(upstream.Hidden) > 0 {
			notes = append(notes, inert.Text(upstream.Name+" does not expose "+strings.Join(upstream.Hidden, ", ")+"."))
		}
	}
	for _, change := range inventory.Changes {
		notes = append(notes, Change(change)+"\nTo accept it: nodgate tools accept --hash "+inert.Text(change.Hash))
	}
	if notes == nil {
		return Columns("", rows)
	}
	return Columns("", rows) + "\n" + strings.Join(notes, "\n\n") + "\n"
}

func toolApproval(a *api.ToolApproval) string {
	if a == nil {
		return "UNGATED"
	}
	roles := slices.Clone(a.Roles)
	if len(a.AnyOf) > 0 {
		roles = append(roles, "("+strings.Join(a.AnyOf, " or ")+")")
	}
	text := fmt.Sprintf("%d of %s", a.Quorum, strings.Join(roles, "+"))
	if a.Quorum == 0 {
		text = "NOBODY"
	}
	if a.AllowSelf {
		text += ", or self"
	}
	if a.Exclude != "" {
		text += ", not " + strings.Join(strings.Fields(a.Exclude), " ")
	}
	for _, e := range a.Escalations {
		text += ", after " + e.After + " also " + strings.Join(e.AnyOf, " or ")
	}
	if len(a.Amendable) > 0 {
		text += ", may amend " + strings.Join(a.Amendable, " and ")
	}
	if a.Rules > 0 {
		text += fmt.Sprintf(" (rules: %d)", a.Rules)
	}
	if a.Observe {
		return "OBSERVED, would be " + text
	}
	return text
}

// Change shows every value that differs between two definitions, whole, with its place.
func Change(change api.Change) string {
	what := "has changed"
	if change.Trusted == nil {
		what = "is new"
	}
	heading := fmt.Sprintf("%s/%s %s, which withholds %s:", change.Backend, change.Tool, what, strings.Join(change.Withholds, ", "))
	return strings.Join(append([]string{inert.Text(heading)}, differences("", change.Trusted, change.Offered)...), "\n")
}

func differences(at jsontext.Pointer, before, after jsontext.Value) (lines []string) {
	var old, changed map[string]jsontext.Value
	if after.Kind() == '{' && json.Unmarshal(after, &changed) == nil && (at == "" && before == nil || before.Kind() == '{' && json.Unmarshal(before, &old) == nil) {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(changed))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			lines = append(lines, differences(at.AppendToken(key), old[key], changed[key])...)
		}
		return lines
	}
	if string(before) == string(after) {
		return nil
	}
	if before != nil {
		lines = append(lines, "  - "+inert.Text(string(at))+": "+inert.JSONLine(before))
	}
	if after != nil {
		lines = append(lines, "  + "+inert.Text(string(at))+": "+inert.JSONLine(after))
	}
	return lines
}
