// A real OpenID provider on loopback. Beside its own endpoints it has two for
// the test: /issue has it issue a user's access token, and /rotate replaces its key.
import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { exportJWK, generateKeyPair } from 'jose'
import Provider from 'oidc-provider'

const address = new URL(`http://${process.argv[2]}`)

async function start() {
  const { privateKey } = await generateKeyPair('RS256', { extractable: true })
  const provider = new Provider(address.origin, {
    jwks: { keys: [{ ...(await exportJWK(privateKey)), kid: randomUUID() }] },
    clients: [{ client_id: 'app', token_endpoint_auth_method: 'none', redirect_uris: [`${address.origin}/back`] }],
    extraTokenClaims: () => extraClaims,
  })
  return { provider, serve: provider.callback() }
}

let extraClaims
let running = await start()

async function issue(query) {
  const { provider } = running
  const scope = query.get('scope')
  extraClaims = JSON.parse(query.get('claims') ?? '{}')
  return new provider.AccessToken({
    accountId: query.get('user'),
    client: await provider.Client.find('app'),
    scope,
    expiresIn: Number(query.get('seconds')),
    resourceServer: new provider.ResourceServer('urn:mandat', { scope, audience: query.get('aud'), accessTokenFormat: 'jwt' }),
  }).save()
}

createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, address)
  if (pathname === '/issue') {
    response.end(await issue(searchParams))
  } else if (pathname === '/rotate') {
    running = await start()
    response.end()
  } else {
    running.serve(request, response)
  }
}).listen(address.port, address.hostname, () => console.log('listening'))
