# Tests of the hooks' rules in nodgate.yaml. "nodgate test" runs them, with no gateway and no agent.
cases:
  - name: a command that only reads needs nobody
    tool: agent_shell
    arguments: {command: git status, dir: /project, paths: [], reach: project, commands: [{name: git, args: [status], read_only: true}]}
    expect: {verdict: runs, rule: read-only}
  - name: one other command makes the whole line wait
    tool: agent_shell
    arguments:
      command: git status && rm -rf build
      dir: /project
      paths: [/project/build]
      reach: project
      commands: [{name: git, args: [status], read_only: true}, {name: rm, args: [-rf, build], read_only: false}]
    expect: {verdict: waits}
  - name: an agent cannot approve its own calls
    tool: agent_shell
    arguments: {command: nodgate approve, dir: /project, paths: [], reach: protected, commands: [{name: nodgate, args: [approve], read_only: false}]}
    expect: {verdict: refused, rule: protected}

  - name: an edit in the project needs nobody
    tool: agent_edit
    arguments: {paths: [/project/main.go], reach: project}
    expect: {verdict: runs, rule: project}
  - name: an edit elsewhere waits
    tool: agent_edit
    arguments: {paths: [/etc/hosts], reach: outside}
    expect: {verdict: waits}
  - name: an agent cannot change its hooks
    tool: agent_edit
    arguments: {paths: [/project/.claude/settings.json], reach: protected}
    expect: {verdict: refused, rule: protected}

  - name: a read needs nobody
    tool: agent_read
    arguments: {paths: [/etc/hosts], reach: outside}
    expect: {verdict: runs, rule: read}
  - name: reading a secret waits
    tool: agent_read
    arguments: {paths: [/home/me/.ssh/id_ed25519], reach: sensitive}
    expect: {verdict: waits}
  - name: an agent cannot read the gateway's files
    tool: agent_read
    arguments: {paths: [/home/me/.config/nodgate/env.json], reach: protected}
    expect: {verdict: refused, rule: protected}
