# Pull requests, files and branches on Gitea.
issuers:
  # The local issuer of "nodgate init". Put your identity provider in its place.
  - {issuer: "urn:nodgate:local", audiences: [nodgate], public_key: issuer.pub, approver_clients: [nodgate-cli]}

# The backend, the reads and repo_delete_branch, as "nodgate import" writes them.
include: [gitea.yaml]

# A page of pull requests is larger than the default.
limits: {result_bytes: 1MiB}

# These two do more than a description can say.
tools:
  merge_pull_request:
    description: Merge a pull request, as it stands now.
    backend: gitea
    request: POST /repos/{owner}/{repo}/pulls/{index}/merge
    body:
      Do: {$: args.method}
      # Gitea refuses the merge if a commit arrives even after nodgate's last look.
      head_commit_id: {$: preview.head.sha}
    input:
      type: object
      required: [owner, repo, index, method]
      properties:
        owner: {type: string}
        repo: {type: string}
        index: {type: integer, description: The pull request's number.}
        method: {type: string, enum: [merge, rebase, squash]}
    outcome:
      - {when: status == 200, is: succeeded}
      # Gitea says so for a moment after each push, and for as long as there are conflicts.
      - {when: status == 405 && body.message == "Please try again later", is: retry}
      - {when: status == 409, is: failed, message: The pull request has changed or has conflicts.}
      - {when: status >= 400 && status < 500, is: failed, message: "Gitea refused the merge with status {status}."}
    summary: "Merge {args.owner}/{args.repo}#{args.index} into {preview.base.ref} at {preview.head.sha}"
    preview:
      request: GET /repos/{owner}/{repo}/pulls/{index}
      fields: [title, state, base.ref, head.sha]
      show: [html_url, user.login]
    reconcile:
      request: GET /repos/{owner}/{repo}/pulls/{index}
      succeeded: body.merged && body.head.sha == preview.head.sha
    roles: [Gitea.Write]
    approval: {roles: [Gitea.Approve]}

  edit_file:
    description: Replace the text of a file on a branch, in one commit.
    backend: gitea
    request: PUT /repos/{owner}/{repo}/contents/{path}
    body:
      branch: {$: args.branch}
      content: {$: base64.encode(bytes(args.text))}
      sha: {$: preview.sha}
      message: {$: 'args.message + "\n\nApproved-by: " + approvers.map(a, a.name).join(", ")'}
    input:
      type: object
      required: [owner, repo, branch, path, text, message]
      properties:
        owner: {type: string}
        repo: {type: string}
        branch: {type: string, minLength: 1}
        path: {type: string}
        text: {type: string, description: The file's whole new text.}
        message: {type: string, description: The commit message.}
    summary: Edit {args.path} on {args.branch} of {args.owner}/{args.repo}
    preview:
      request: GET /repos/{owner}/{repo}/contents/{path}
      query: {ref: {$: args.branch}}
      compute:
        # As a list, so that a terminal shows it line by line.
        change: diff(string(base64.decode(body.content)), args.text).split("\n")
      fields: [sha]
      show: [change]
    result: {fields: [commit.sha, commit.html_url]}
    roles: [Gitea.Write]
    approval: {roles: [Gitea.Approve]}
