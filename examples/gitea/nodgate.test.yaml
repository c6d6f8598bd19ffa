# The configuration includes gitea.yaml, so import that first: see README.md.
cases:
  - name: a merge is bound to the commit that the approver saw
    tool: merge_pull_request
    arguments: {owner: acme, repo: site, index: 1, method: squash}
    preview: {title: Fix a link, state: open, base: {ref: main}, head: {sha: 9fceb02}}
    expect:
      verdict: waits
      roles: [Gitea.Approve]
      request: POST /repos/acme/site/pulls/1/merge
      body: {Do: squash, head_commit_id: 9fceb02}

  - name: an edit is bound to the file that it replaces, and names its approver
    tool: edit_file
    arguments: {owner: acme, repo: site, branch: main, path: README.md, text: new, message: Reword}
    preview: {sha: 3b18e51, content: b2xk}
    expect:
      verdict: waits
      request: PUT /repos/acme/site/contents/README.md
      body: {branch: main, content: bmV3, sha: 3b18e51, message: "Reword\n\nApproved-by: APPROVER_NAME"}

  - name: a reader cannot merge
    tool: merge_pull_request
    arguments: {owner: acme, repo: site, index: 1, method: squash}
    caller: {roles: [Gitea.Read]}
    expect: {verdict: refused, code: missing_role}
