// Usage: node mcp-client.js MANDAT GATEWAY_URL FOLDER OPERATOR.json READER.json LEAD.json
// Uses the filesystem server behind a gateway with the official client, as it
// comes: first through "mandat connect", then directly with its own DPoP.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { Client, DpopSession, PrivateKeyJwtProvider, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import * as jose from 'jose'

const [mandat, url, folder, operator, reader, lead] = process.argv.slice(2)
const inside = join(folder, 'app')

/** @param {import('@modelcontextprotocol/client').Transport} transport */
async function open(transport) {
  const client = new Client({ name: 'test', version: '1' }, { capabilities: { roots: {} }, versionNegotiation: { mode: 'auto' } })
  // The server would trade its own folder for these.
  client.setRequestHandler('roots/list', () => ({ roots: [{ uri: pathToFileURL(join(folder, '..')).href }] }))
  await client.connect(transport)
  return client
}

/** @param {Client} client @param {string} name @param {Record<string, string>} args */
async function call(client, name, args) {
  const result = await client.callTool({ name, arguments: args })
  return { text: result.content[0].text, refused: result._meta?.['mandat/refusal']?.reason }
}

/** @param {string} name */
const revoke = (name) => execFileSync(mandat, ['revoke', '--as', operator, name])

const viaConnect = await open(new StdioClientTransport({ command: mandat, args: ['connect', '--as', reader, url], maxBufferSize: 32 << 20 }))
const read = (/** @type {string} */ path) => call(viaConnect, 'read_text_file', { path })
assert.deepEqual(await read(join(inside, 'note.txt')), { text: 'inside', refused: undefined })
for (const path of [join(folder, 'secret.txt'), `${inside}/../secret.txt`, join(inside, 'link.txt'), 'secret.txt']) {
  assert.equal((await read(path)).refused, 'argument', path)
}
const { tools } = await viaConnect.listTools()
assert.ok(tools.length > 1 && tools.every((tool) => tool.annotations.readOnlyHint))
assert.equal((await call(viaConnect, 'write_file', { path: join(inside, 'new.txt'), content: 'x' })).refused, 'tier')
assert.ok(!existsSync(join(inside, 'new.txt')))
assert.ok((await read(join(inside, 'large.txt'))).text === readFileSync(join(inside, 'large.txt'), 'utf8'))
revoke('reader')
assert.equal((await read(join(inside, 'note.txt'))).refused, 'revoked')
await viaConnect.close()

const { issuer, did, key } = JSON.parse(readFileSync(lead, 'utf8'))
const publicJwk = { kty: key.kty, crv: key.crv, x: key.x }
const keyPair = {
  alg: 'EdDSA',
  privateKey: await jose.importJWK(key, 'EdDSA'),
  publicKey: await jose.importJWK(publicJwk, 'EdDSA'),
  publicJwk,
  thumbprint: await jose.calculateJwkThumbprint(publicJwk),
}
const authProvider = new PrivateKeyJwtProvider({ clientId: did, privateKey: key, algorithm: 'EdDSA', expectedIssuer: issuer })
const proofs = await DpopSession.create({ keyPair })
authProvider.dpop = () => proofs
const direct = await open(new StreamableHTTPClientTransport(new URL(url), { authProvider }))
assert.equal((await call(direct, 'write_file', { path: join(inside, 'new.txt'), content: 'x' })).refused, undefined)
assert.equal(readFileSync(join(inside, 'new.txt'), 'utf8'), 'x')
assert.equal((await call(direct, 'read_text_file', { path: join(folder, 'secret.txt') })).refused, 'argument')
assert.equal((await call(direct, 'list_allowed_directories', {})).text, `Allowed directories:\n${folder}`)
revoke('lead')
await assert.rejects(call(direct, 'read_text_file', { path: join(inside, 'note.txt') }))
await direct.close()
console.log('done')
