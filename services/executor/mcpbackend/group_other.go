//go:build !unix

package mcpbackend

import (
	"os"
	"os/exec"
)

// inherited are the only variables of ours that a program gets, besides those for proxies. Few start on Windows with less.
var inherited = []string{"PATH", "HOME", "PATHEXT", "SYSTEMROOT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP"}

func ownGroup(*exec.Cmd) {}

func killGroup(leader *os.Process) {
	_ = leader.Kill() // It may have ended by now.
}
