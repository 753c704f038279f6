// Usage: node openid-client.js LEAD.json VERIFIER.json TOOL_URL
// Walks a chain's whole life with openid-client and jose, as they come.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import * as jose from 'jose'
import * as client from 'openid-client'

const EXCHANGE = 'urn:ietf:params:oauth:grant-type:token-exchange'
const ACCESS_TOKEN = 'urn:ietf:params:oauth:token-type:access_token'
const JWT = 'urn:ietf:params:oauth:token-type:jwt'

const [leadFile, verifierFile] = process.argv.slice(2, 4).map((path) => JSON.parse(readFileSync(path, 'utf8')))
const tool = process.argv[4]
const issuer = leadFile.issuer

/** @param {{did: string, key: jose.JWK}} credential */
async function party({ did, key }) {
  const { d, ...publicJWK } = key
  const keys = { privateKey: await jose.importJWK(key, 'Ed25519'), publicKey: await jose.importJWK(publicJWK, 'Ed25519') }
  const config = await client.discovery(new URL(issuer), did, undefined, client.PrivateKeyJwt(keys.privateKey), {
    algorithm: 'oauth2',
    execute: [client.allowInsecureRequests],
  })
  return { did, keys, config, publicJWK, proof: { DPoP: client.getDPoPHandle(config, keys) } }
}

async function newParty() {
  const key = await jose.exportJWK((await jose.generateKeyPair('Ed25519', { extractable: true })).privateKey)
  let base58 = ''
  for (let n = BigInt('0xed01' + Buffer.from(key.x, 'base64url').toString('hex')); n > 0n; n /= 58n) {
    base58 = '123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz'[Number(n % 58n)] + base58
  }
  return party({ did: `did:key:z${base58}`, key })
}

/** @param {Record<string, string>} narrowing */
async function delegate(parent, narrowing) {
  const child = await newParty()
  const consent = await new jose.SignJWT({ parent: parent.did })
    .setProtectedHeader({ alg: 'Ed25519', typ: 'mandat-consent+jwt' })
    .setIssuer(child.did).setSubject(child.did).setAudience(issuer)
    .setJti(crypto.randomUUID()).setIssuedAt().setExpirationTime('1m')
    .sign(child.keys.privateKey)
  child.tokens = await client.genericGrantRequest(parent.config, EXCHANGE, {
    subject_token: parent.tokens.access_token, subject_token_type: ACCESS_TOKEN,
    actor_token: consent, actor_token_type: JWT, ...narrowing,
  }, parent.proof)
  assert.equal(child.tokens.issued_token_type, ACCESS_TOKEN)
  return child
}

const call = (agent, token = agent.tokens.access_token) =>
  client.fetchProtectedResource(agent.config, token, new URL(`${tool}/report?page=2`), 'GET', undefined, undefined, agent.proof)
const challenged = (error) => (e) => e.status === 401 && e.cause[0].scheme === 'dpop' && e.cause[0].parameters.error === error

// lead → reader → helper → worker
const lead = await party(leadFile)
lead.tokens = await client.clientCredentialsGrant(lead.config, {}, lead.proof)
assert.equal(lead.tokens.token_type, 'dpop')
const reader = await delegate(lead, { scope: 'files:read files:list', resource: tool })
const helper = await delegate(reader, { scope: 'files:read', audience: 'files' })
const worker = await delegate(helper, { authorization_details: JSON.stringify([{ type: 'mandat', name: 'worker', ttl: '10m' }]) })
await assert.rejects(delegate(helper, { scope: 'files:write' }), { error: 'invalid_scope' })

const jwks = jose.createRemoteJWKSet(new URL(lead.config.serverMetadata().jwks_uri))
const { payload } = await jose.jwtVerify(worker.tokens.access_token, jwks, {
  issuer, audience: tool, subject: lead.did, typ: 'at+jwt', requiredClaims: ['exp', 'iat', 'jti', 'client_id'],
})
assert.deepEqual(payload.act, { sub: worker.did, act: { sub: helper.did, act: { sub: reader.did } } })
assert.equal(payload.cnf.jkt, await jose.calculateJwkThumbprint(worker.publicJWK))
assert.equal(payload.scope, 'files:read')

const first = worker.tokens
await assert.rejects(client.refreshTokenGrant(helper.config, first.refresh_token, {}, helper.proof), { error: 'invalid_grant' })
worker.tokens = await client.refreshTokenGrant(worker.config, first.refresh_token, {}, worker.proof)
assert.notEqual(worker.tokens.access_token, first.access_token)
assert.equal(worker.tokens.delegation, first.delegation)

assert.equal(await (await call(worker)).text(), 'worker')
await assert.rejects(call(helper, worker.tokens.access_token), challenged('invalid_dpop_proof'))

const verifier = await party(verifierFile)
const introspect = (agent) => client.tokenIntrospection(verifier.config, agent.tokens.access_token)
assert.equal((await introspect(worker)).client_id, worker.did)

await client.tokenRevocation(reader.config, helper.tokens.refresh_token)
assert.deepEqual(await introspect(worker), { active: false })
await assert.rejects(call(worker), challenged('invalid_token'))
await assert.rejects(client.refreshTokenGrant(worker.config, first.refresh_token, {}, worker.proof), { error: 'invalid_grant' })
assert.equal((await introspect(reader)).active, true)
assert.equal((await call(reader)).status, 200)

console.log('done')
