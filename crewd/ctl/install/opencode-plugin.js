// Written by `crewctl install opencode`, which overwrites it. Holds each prompt until its worktree is ready.
import { execFile } from "node:child_process";

const crewctl = { argv: ["crewctl"], env: {} };

// Never rejects: a prompt must not fail because crewd is down.
function advice(event) {
  return new Promise((resolve) => {
    const [program, ...prefix] = crewctl.argv;
    const options = { env: { ...process.env, ...crewctl.env }, cwd: "/" };
    const child = execFile(program, [...prefix, "hook", "opencode"], options, (_error, stdout) => {
      try {
        resolve(JSON.parse(stdout).hookSpecificOutput.additionalContext);
      } catch {
        resolve("");
      }
    });
    child.stdin?.on("error", () => {});
    child.stdin?.end(JSON.stringify(event));
  });
}

// OpenCode does not wait for `session.created`, so this is the first moment at which it can be held.
export const Crewd = async ({ directory }) => ({
  "chat.message": async ({ sessionID }, { message, parts }) => {
    const text = await advice({ hook_event_name: "UserPromptSubmit", session_id: sessionID, cwd: directory });
    if (text) {
      // Parts are ordered by id, so this one follows the user's own.
      const id = `${parts.at(-1)?.id ?? message.id.replace("msg", "prt")}crewd`;
      parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    }
  },
});
