
// shimgate wrote this file. It shows each use of a tool to the gate, and stops the use unless the gate lets it pass.
import { execFile } from "node:child_process";

/** Gives the gate's reason to stop the tool, or nothing. Any failure is a reason. `signal` withdraws a request that waits. */
function consult(payload, signal) {
  return new Promise((resolve) => {
    const hook = execFile(HOOK[0], HOOK.slice(1), { signal }, (error, output, errors) => {
      resolve(error ? `shimgate: nothing ran, because its hook failed: ${errors || error.message}` : output);
    });
    // A hook that refuses a long input does not read all of it.
    hook.stdin.on("error", () => {});
    hook.stdin.end(JSON.stringify(payload));
  }).then((reply) => (reply.startsWith("{") ? JSON.parse(reply).reason : reply));
}

const before = (use, signal) => consult({ hook_event_name: "PreToolUse", ...use }, signal);
const after = (use) => consult({ hook_event_name: "PostToolUse", ...use });
