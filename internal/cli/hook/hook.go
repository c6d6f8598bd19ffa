// Package hook turns the calls of a coding agent's own shell, editor and reader into permits.
//
// Whoever sets a gateway up needs two things from it. [Tools] is the default permits, to be
// indented under "tools:". [Install] says what to put where in an agent's settings.
package hook

import _ "embed" // For the default permits.

// Tools is the YAML of the default permits, without indentation. Its approvers hold the role Personal.Approve.
//
//go:embed tools.yaml
var Tools string
