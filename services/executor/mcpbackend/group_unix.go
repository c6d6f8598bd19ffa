//go:build unix

package mcpbackend

import (
	"os"
	"os/exec"
	"syscall"
)

// inherited are the only variables of ours that a program gets, besides those for proxies.
var inherited = []string{"PATH", "HOME"}

// ownGroup lets a launcher such as npx be ended with what it launched, and keeps Ctrl-C from cutting off a call.
func ownGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func killGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGKILL) // The group may be empty by now.
}
