// Usage: node mcp-quirks.js TARGETS
// TARGETS is a JSON object of URLs and of {command, env}. The official client lists
// each one's tools and calls the last. The output has what it saw, by the same keys.
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'

/** @param {string | {command: string, env: Record<string, string>}} target @returns {Promise<string>} */
async function use(target) {
  const isURL = typeof target === 'string'
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode: isURL ? 'auto' : 'legacy' } })
  try {
    await client.connect(isURL ? new StreamableHTTPClientTransport(new URL(target)) : new StdioClientTransport(target))
    const names = [...new Set((await client.listTools()).tools.map((tool) => tool.name))]
    const result = await client.callTool({ name: names.at(-1), arguments: { text: 'hello' } })
    return `${names.join(', ')}: ${result.content[0].text}`
  } catch (error) {
    return String(error)
  } finally {
    await client.close()
  }
}

const seen = await Promise.all(Object.entries(JSON.parse(process.argv[2])).map(async ([key, target]) => [key, await use(target)]))
console.log(JSON.stringify(Object.fromEntries(seen)))
