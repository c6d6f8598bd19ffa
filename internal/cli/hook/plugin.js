// Written by nodgate, which decides on opencode's shell, editor and reader. "nodgate uninstall" removes it.
import { execFile } from "node:child_process"

const [program, ...args] = COMMAND

export const Nodgate = async ({ directory }) => ({
  // Only an exception stops the tool, so everything but a clear yes throws.
  "tool.execute.before": async ({ tool }, call) => {
    const answer = await new Promise((resolve, reject) => {
      const hook = execFile(program, args, { maxBuffer: 64 << 20 }, (error, stdout) =>
        error ? reject(new Error(`nodgate blocked this call, since its hook failed: ${error.message}`)) : resolve(stdout))
      hook.stdin.on("error", () => {}) // A hook that has ended is reported above.
      hook.stdin.end(JSON.stringify({ cwd: directory, tool_name: tool, tool_input: call.args }))
    }).then(JSON.parse)
    if (answer.decision !== "allow") throw new Error(answer.reason)
    if (answer.tool_input) {
      for (const name of Object.keys(call.args)) delete call.args[name]
      Object.assign(call.args, answer.tool_input)
    }
  },
})
