// Written by `crewctl install pi`, which overwrites it. Forwards tool events to crewd's conditional hooks.
import { execFile } from "node:child_process";

const crewctl = { argv: ["crewctl"], env: {} };

type Said = { append: string[]; print: string[]; warnings: string[] };

// Never rejects: a tool call must not fail because crewd is down.
function emit(event: object, signal?: AbortSignal): Promise<Said> {
  return new Promise((resolve) => {
    const [program, ...prefix] = crewctl.argv;
    const options = { env: { ...process.env, ...crewctl.env }, signal, maxBuffer: 32_000_000 };
    const child = execFile(program, [...prefix, "emit", "--json"], options, (_error, stdout) => {
      try {
        resolve(JSON.parse(stdout));
      } catch {
        resolve({ append: [], print: [], warnings: [] });
      }
    });
    child.stdin?.on("error", () => {});
    child.stdin?.end(JSON.stringify(event));
  });
}

export default function (pi: any) {
  // Both of crewd's events are sent from here, since only `tool_result` can still change the result.
  // One message fires a hook once, so it needs no call id, which some models repeat.
  pi.on("tool_result", async (event: any, ctx: any) => {
    const { toolName, isError } = event;
    const input = { command: event.input?.command, cwd: event.input?.cwd };
    const type = ["tool_result", "tool_execution_end"];
    const said = await emit({ type, toolName, input, isError, cwd: ctx.cwd }, ctx.signal);
    for (const [lines, level] of [[said.print, "info"], [said.warnings, "warning"]] as const) {
      for (const line of lines) ctx.hasUI ? ctx.ui.notify(line, level) : console.error(line);
    }
    if (said.append.length > 0) {
      const content = [...event.content, { type: "text", text: said.append.join("\n\n") }];
      // Pi drops the structured result unless it comes back with the new content.
      return { content, structuredContent: event.structuredContent };
    }
  });
}
