// Takes one task over HTTP, has a program do it in a clone, and hands in the patch.
//   PAPABOT_TOKEN=... node worker.mjs http://127.0.0.1:8765 PROGRAM [ARGUMENT...]
import { execFileSync } from "node:child_process";
import { mkdtempSync, openSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";

const [server, program, ...args] = process.argv.slice(2);
async function api(path, body) {
  const headers = { authorization: `Bearer ${process.env.PAPABOT_TOKEN}`, "content-type": "application/json" };
  const response = await fetch(`${server}/api/${path}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

await api("agents", { name: "node-worker", roles: ["dev"], agent: program });
const claim = await api("claim", { name: "node-worker" });
if (claim.status === 204) process.exit(3);
const { task, attempt, base, prompt } = await claim.json();
const folder = mkdtempSync(`${tmpdir()}/worker-`);
const run = (command, words, stdio) => execFileSync(command, words, { cwd: `${folder}/code`, stdio, encoding: "utf8", maxBuffer: 2 ** 25 });
try {
  writeFileSync(`${folder}/bundle`, Buffer.from(await (await api(`tasks/${task}/source?attempt=${attempt}`)).arrayBuffer()));
  execFileSync("git", ["clone", "--quiet", "bundle", "code"], { cwd: folder, stdio: "ignore" });
  writeFileSync(`${folder}/prompt`, prompt); // a pipe would break if the program did not read it
  const summary = run(program, args, [openSync(`${folder}/prompt`)]);
  run("git", ["add", "--all"]);
  await api(`tasks/${task}/submit`, { attempt, summary, patch: run("git", ["diff-index", "--cached", "--binary", base]) });
} catch (error) {
  console.error(error.message);
  await api(`tasks/${task}/fail`, { attempt, note: error.message });
} finally {
  rmSync(folder, { recursive: true });
}
