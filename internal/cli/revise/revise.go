// Package revise turns what an approver types into a changed call, or a shorter plan.
package revise

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
)

// Allowed returns why m cannot be amended, if it cannot.
func Allowed(m api.Matter) error {
	switch {
	case m.Plan != nil || m.Step != nil:
		return errors.New("a plan cannot be amended, but steps can be left out")
	case len(m.Approval.Amendable) == 0:
		return fmt.Errorf("calls of %s cannot be amended, since it has no approval.amend", m.Tool)
	}
	return nil
}

// Set applies field=value, where dots lead into objects. A string stays a string, and any other value is JSON, as after field:=.
func Set(object jsontext.Value, assignment string) (jsontext.Value, error) {
	field, value, ok := strings.Cut(assignment, "=")
	field, isJSON := strings.CutSuffix(strings.TrimSpace(field), ":")
	if !ok || field == "" {
		return nil, fmt.Errorf("%.80q is not field=value", assignment)
	}
	return set(object, field, func(was jsontext.Value) (jsontext.Value, error) {
		switch given := jsontext.Value(value); {
		case !isJSON && (was.Kind() == '"' || was == nil && !given.IsValid()):
			return json.Marshal(value)
		case !given.IsValid():
			return nil, fmt.Errorf("%s takes JSON, which %.80q is not", field, value)
		default:
			return given, nil
		}
	})
}

func set(object jsontext.Value, field string, change func(jsontext.Value) (jsontext.Value, error)) (_ jsontext.Value, err error) {
	members := map[string]jsontext.Value{}
	if err := json.Unmarshal(object, &members); err != nil {
		return nil, err
	}
	switch outer, inner, nested := strings.Cut(field, "."); {
	case !nested || members[field] != nil:
		members[field], err = change(members[field])
	case members[outer].Kind() == '{':
		members[outer], err = set(members[outer], inner, change)
	default:
		err = fmt.Errorf("the arguments have no object %q; to add one or change a list, use the editor", outer)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(members)
}

// Edit has the person's editor change a draft, on the process's terminal.
func Edit(ctx context.Context, draft []byte) ([]byte, error) {
	// Editors leave swap files beside a file, and the arguments can be secret.
	dir, err := os.MkdirTemp("", "nodgate-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "arguments.json")
	if err := os.WriteFile(path, draft, 0o600); err != nil {
		return nil, err
	}
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"))
	command := []string{"/bin/sh", "-c", cmp.Or(editor, "vi") + ` "$1"`, "sh", path}
	if runtime.GOOS == "windows" {
		command = append(strings.Fields(cmp.Or(editor, "notepad")), path)
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...) //nolint:gosec // It is the person's own editor.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("the editor failed (%w), so nothing was changed; VISUAL or EDITOR names it", err)
	}
	return os.ReadFile(path)
}

// Draft lays arguments out for an editor.
func Draft(object jsontext.Value) []byte { return []byte(inert.JSON(object) + "\n") }

// ErrUnchanged is for a draft that has the call's own arguments.
var ErrUnchanged = errors.New("nothing was changed")

// Finish returns a draft as the gateway would store it, and how that differs from the call.
func Finish(in api.Intent, draft []byte) (jsontext.Value, []intent.Change, error) {
	draft = bytes.TrimPrefix(draft, []byte("\ufeff"))
	if jsontext.Value(draft).Kind() != '{' {
		return nil, nil, errors.New("the arguments have to be one JSON object")
	}
	// The gateway holds them to the tool's own limits.
	canonical, err := arguments.Canonical(draft, arguments.Limits{Bytes: 16 << 20, Depth: 100, ArrayLength: len(draft)})
	if err != nil {
		return nil, nil, fmt.Errorf("the arguments cannot be used: %w", err)
	}
	changed := intent.Request{Call: intent.Call{Arguments: canonical}, Amends: &intent.Amendment{Was: in.Arguments}}
	changes := changed.Changes()
	if len(changes) == 0 {
		return nil, nil, ErrUnchanged
	}
	return canonical, changes, nil
}

// Steps returns the IDs of a plan's steps from their numbers, such as "2, 5-7", without those that were left out before.
func Steps(p api.Plan, numbers string) (ids []intent.ID, err error) {
	for part := range strings.FieldsSeq(strings.ReplaceAll(numbers, ",", " ")) {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil || first < 1 || first > last || last > len(p.Steps) {
			return nil, fmt.Errorf("%.20q is not a step from 1 to %d, or a range such as 2-4", part, len(p.Steps))
		}
		for _, step := range p.Steps[first-1 : last] {
			if !step.Step.LeftOut && !slices.Contains(ids, step.ID) {
				ids = append(ids, step.ID)
			}
		}
	}
	if !slices.ContainsFunc(p.Steps, func(step api.Intent) bool { return !step.Step.LeftOut && !slices.Contains(ids, step.ID) }) {
		return nil, errors.New("that leaves no step; deny the plan instead")
	}
	return ids, nil
}
