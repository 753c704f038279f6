// Usage: node host.js FILE ROOT
// An MCP host on the official client, as it comes. It reaches each server as FILE says, and offers ROOT as its root.
// Each line of input names a server, a method of the client and its parameters. A line of output says what came of it.
import { readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { pathToFileURL } from 'node:url'
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'

const [file, root] = process.argv.slice(2)
const { mcpServers } = JSON.parse(readFileSync(file, 'utf8'))
const capabilities = { roots: { listChanged: true }, sampling: {}, elicitation: { form: {}, url: {} } }

/**
 * @param {{command: string, args?: string[], env?: Record<string, string>, url?: string, headers?: Record<string, string>}} entry
 * @returns {Promise<{client: Client, heard: unknown[]}>}
 */
async function open(entry) {
  const client = new Client({ name: 'host', version: '1' }, { capabilities, versionNegotiation: { mode: 'auto' } })
  /** @type {unknown[]} */
  const heard = []
  client.setRequestHandler('roots/list', () => ({ roots: [{ uri: pathToFileURL(root).href, name: 'project' }] }))
  client.setRequestHandler('sampling/createMessage', ({ params }) => {
    heard.push(params)
    return { model: 'parrot', role: 'assistant', content: { type: 'text', text: JSON.stringify(params.messages) } }
  })
  client.setRequestHandler('elicitation/create', ({ params }) => {
    heard.push(params)
    return params.mode === 'url' ? { action: 'decline' } : { action: 'accept', content: { name: 'Zoë' } }
  })
  // The client's onprogress would drop a note that arrives together with the result.
  client.setNotificationHandler('notifications/progress', ({ params }) => void heard.push(params))
  await client.connect(
    entry.url ? new StreamableHTTPClientTransport(new URL(entry.url), { requestInit: { headers: entry.headers } }) : new StdioClientTransport(entry),
  )
  return { client, heard }
}

const servers = new Map(Object.entries(mcpServers).map(([name, entry]) => [name, open(entry)]))
for (const opening of servers.values()) opening.catch(() => {}) // each use reports it

/** @param {{server: string, method: string, params?: unknown}} step */
async function perform({ server, method, params }) {
  const { client, heard } = await servers.get(server)
  const result = await client[method](method === 'callTool' ? { ...params, _meta: { progressToken: 'p' } } : params)
  return { result, heard: heard.splice(0) }
}

for await (const line of createInterface({ input: process.stdin })) {
  const step = JSON.parse(line)
  perform(step)
    .catch(({ code, message, data }) => ({ error: { code, message, data } }))
    .then((outcome) => console.log(JSON.stringify({ server: step.server, outcome })))
}
await Promise.allSettled([...servers.values()].map(async (opening) => (await opening).client.close()))
