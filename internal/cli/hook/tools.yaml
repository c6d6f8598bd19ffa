# The agents' own shell, editor and reader, as "nodgate hook" describes them: see docs/hooks.md.
# The first rule that matches applies, and a call that matches none waits for you.
agent_shell:
  permit: true
  unlisted: true
  roles: []
  summary: "{args.command}"
  input:
    type: object
    required: [command, dir, commands, paths, reach]
    properties:
      command: {type: string}
      dir: {type: string}
      commands:
        type: array
        minItems: 1
        items: {type: object, properties: {name: {type: string}, args: {type: array, items: {type: string}}, read_only: {type: boolean}}}
      paths: {type: array, items: {type: string}}
      reach: {enum: [project, outside, sensitive, protected]}
  limits: {argument_bytes: 2MiB}
  approval:
    roles: [Personal.Approve]
    allow_self: true
    repeatable: true
    decide_within: 30m
    max_allow: 12h
    amend: {fields: "*"}
    rules:
      - {name: protected, when: args.reach == "protected", refuse: "Agents may not touch nodgate or their own hook settings."}
      - {name: read-only, when: 'args.reach != "sensitive" && args.commands.all(c, c.read_only)', quorum: 0}
agent_edit:
  permit: true
  unlisted: true
  roles: []
  summary: Change {args.paths.join(", ")}
  input:
    type: object
    required: [paths, reach]
    properties:
      change: {type: object, additionalProperties: true}
      paths: {type: array, items: {type: string}}
      reach: {enum: [project, outside, sensitive, protected]}
  limits: {argument_bytes: 2MiB}
  approval:
    roles: [Personal.Approve]
    allow_self: true
    repeatable: true
    decide_within: 30m
    max_allow: 12h
    amend: {fields: "*"}
    rules:
      - {name: protected, when: args.reach == "protected", refuse: "Agents may not touch nodgate or their own hook settings."}
      - {name: project, when: args.reach == "project", quorum: 0}
agent_read:
  permit: true
  unlisted: true
  roles: []
  summary: Read {args.paths.join(", ")}
  input:
    type: object
    required: [paths, reach]
    properties:
      paths: {type: array, items: {type: string}}
      reach: {enum: [project, outside, sensitive, protected]}
  approval:
    roles: [Personal.Approve]
    allow_self: true
    repeatable: true
    decide_within: 30m
    max_allow: 12h
    amend: {fields: "*"}
    rules:
      - {name: protected, when: args.reach == "protected", refuse: "Agents may not touch nodgate or their own hook settings."}
      - {name: read, when: args.reach != "sensitive", quorum: 0}
