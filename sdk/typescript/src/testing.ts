/**
 * A real authority on loopback, for the tests of agents. It needs the mandat program.
 *
 *     const authority = await Authority.start();
 *     const lead = await authority.lead("lead", { tools: ["host/read_note"] });
 */

import { execFile, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, open, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Agent } from "./agent.js";

/** An entry as `mandat audit list --json` prints it. */
export interface Entry {
  kind: string;
  /** The delegation's name. */
  name?: string;
  agent?: string;
  tool?: string;
  verdict?: string;
  event: Record<string, unknown>;
  [member: string]: unknown;
}

/** A request as `mandat approvals list --json` prints it. */
export interface Approval {
  id: string;
  tool: string;
  [member: string]: unknown;
}

export class Authority {
  readonly #program: string;
  readonly #env: NodeJS.ProcessEnv;
  #server: ChildProcess | undefined;
  #url = "";

  private constructor(readonly folder: string) {
    this.#program = process.env.MANDAT_BINARY?.trim() ? process.env.MANDAT_BINARY : "mandat";
    // The user's own settings could point a test at a real authority or its database.
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("MANDAT_"));
    this.#env = { ...Object.fromEntries(inherited), MANDAT_DATA: join(folder, "data") };
  }

  /** Runs `mandat serve` with these flags, in a temporary folder. The program is MANDAT_BINARY, or on PATH. */
  static async start(...flags: string[]): Promise<Authority> {
    const authority = new Authority(await mkdtemp(join(tmpdir(), "mandat-")));
    try {
      authority.#url = await authority.#serve(flags);
      return authority;
    } catch (error) {
      await authority.close();
      throw error;
    }
  }

  async #serve(flags: string[]): Promise<string> {
    const log = await open(join(this.folder, "log"), "w");
    const command = ["serve", "--listen", "127.0.0.1:0", "--json", ...flags];
    const server = spawn(this.#program, command, { env: this.#env, stdio: ["ignore", "pipe", log.fd] });
    try {
      await once(server, "spawn");
    } catch (cause) {
      throw new Error("the mandat program is not on PATH, nor where MANDAT_BINARY says", { cause });
    } finally {
      void log.close();
    }
    this.#server = server;
    let announced = "";
    for await (const line of server.stdout ? createInterface(server.stdout) : []) {
      announced += line;
      if (!line.endsWith("}")) continue;
      const { url } = JSON.parse(announced) as { url?: string };
      if (url) return url;
    }
    throw new Error(`the authority did not start: ${await readFile(join(this.folder, "log"), "utf8")}`);
  }

  get url(): string {
    return this.#url;
  }

  /** Runs a mandat command as the admin, and returns its JSON. */
  async run(command: readonly string[], stdin = ""): Promise<unknown> {
    const printed = await new Promise<string>((resolve, reject) => {
      const options = { env: this.#env, maxBuffer: Infinity };
      const child = execFile(this.#program, ["--json", ...command], options, (error, stdout, stderr) => {
        if (error) reject(new Error(`mandat ${command[0] ?? ""}: ${stderr.trim() || error.message}`));
        else resolve(stdout);
      });
      // A command that fails may not read it.
      child.stdin?.on("error", () => undefined).end(stdin);
    });
    return JSON.parse(printed || "null");
  }

  /** Enrols a lead with a grant, as an object or as YAML, and returns the path of its credential. */
  async addLead(name: string, grant: object | string): Promise<string> {
    const path = join(await mkdtemp(join(this.folder, "lead-")), "lead.json");
    const text = typeof grant === "string" ? grant : JSON.stringify(grant);
    await this.run(["agent", "add", "--grant", "-", "--out", path, "--", name], text);
    return path;
  }

  /** Like `addLead`, and loads the credential. */
  async lead(name: string, grant: object | string): Promise<Agent> {
    return Agent.load(await this.addLead(name, grant));
  }

  /** Stops an agent, or what a name, a DID or a delegation's id means, and all below it. */
  async revoke(agent: Agent | string): Promise<void> {
    await this.run(["revoke", "--", typeof agent === "string" ? agent : agent.did]);
  }

  /** Returns the open requests for approval. */
  async approvals(): Promise<Approval[]> {
    return ((await this.run(["approvals", "list"])) as { approvals: Approval[] }).approvals;
  }

  async approve(approval: string): Promise<void> {
    await this.run(["approvals", "approve", "--", approval]);
  }

  async deny(approval: string, note = ""): Promise<void> {
    await this.run(["approvals", "deny", "--note", note, "--", approval]);
  }

  /** Returns the record's entries, oldest first. The filters are those of `mandat audit list`. */
  async record(filters: Record<string, string> = {}): Promise<Entry[]> {
    const command = [
      "audit",
      "list",
      "--limit=500",
      ...Object.entries(filters).map(([name, value]) => `--${name}=${value}`),
    ];
    const entries: Entry[] = [];
    for (let after: string[] = []; ;) {
      const page = (await this.run([...command, ...after])) as { entries: Entry[]; next?: string };
      entries.push(...page.entries);
      if (!page.next) return entries.reverse();
      after = ["--after", page.next];
    }
  }

  async close(): Promise<void> {
    if (this.#server?.kill("SIGKILL")) await once(this.#server, "exit"); // its records go with it
    await rm(this.folder, { recursive: true, force: true });
  }
}
