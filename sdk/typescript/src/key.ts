import { createHash, createPrivateKey, createPublicKey, hkdfSync, randomBytes, randomUUID, type KeyObject } from "node:crypto";
import { SignJWT, type JWK } from "jose";

const base58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const ed25519Multicodec = "ed01";
const consentSeconds = 300;
const durableInfo = "mandat durable delegation 1";
// What precedes an Ed25519 seed in PKCS #8 (RFC 8410). A JWK would need the public key too.
const seedPrefix = Buffer.from("302e020100300506032b657004220420", "hex");

export const hash = (data: string | Uint8Array): string => createHash("sha256").update(data).digest("base64url");
const now = (): number => Math.floor(new Date().getTime() / 1000);

/** An agent's Ed25519 key, the keys derived from it, and the two statements that it signs. */
export class Key {
  readonly did: string;
  readonly #private: KeyObject;
  readonly #public: JWK;

  /** Takes a private JWK. What it throws may quote the key. */
  constructor(jwk: object) {
    this.#private = createPrivateKey({ key: { ...jwk }, format: "jwk" });
    const { crv, x = "" } = createPublicKey(this.#private).export({ format: "jwk" });
    if (crv !== "Ed25519" || !("x" in jwk) || jwk.x !== x) throw new TypeError("not an Ed25519 key pair");
    this.#public = { kty: "OKP", crv, x };
    let digits = "";
    for (let n = BigInt(`0x${ed25519Multicodec}${Buffer.from(x, "base64url").toString("hex")}`); n > 0n; n /= 58n) {
      digits = base58.charAt(Number(n % 58n)) + digits;
    }
    this.did = `did:key:z${digits}`;
  }

  static random(): Key {
    return Key.fromSeed(randomBytes(32));
  }

  static fromSeed(seed: Uint8Array): Key {
    const key = createPrivateKey({ key: Buffer.concat([seedPrefix, seed]), format: "der", type: "pkcs8" });
    return new Key(key.export({ format: "jwk" }));
  }

  /** Derives a durable child's key. The subject keeps one user's ids apart from another's. */
  durable(subject: string, id: string): Key {
    const seed = Buffer.from(this.#private.export({ format: "jwk" }).d ?? "", "base64url");
    const digests = [subject, id].map((part) => createHash("sha256").update(part).digest());
    const info = Buffer.concat([Buffer.from(durableInfo), ...digests]);
    return Key.fromSeed(new Uint8Array(hkdfSync("sha256", seed, "", info, 32)));
  }

  privateJWK(): object {
    return this.#private.export({ format: "jwk" });
  }

  /** Returns the headers that prove one request (RFC 9449). An undefined body is left uncovered. */
  async headers(method: string, url: URL, body?: string | Uint8Array, token?: string): Promise<Record<string, string>> {
    // Verifiers read the claims fastest in this order.
    const proof = await new SignJWT({
      jti: randomUUID(),
      htm: method,
      htu: url.origin + url.pathname,
      iat: now(),
      ath: token && hash(token),
      bh: body === undefined ? undefined : hash(body),
    })
      .setProtectedHeader({ alg: "EdDSA", typ: "dpop+jwt", jwk: this.#public })
      .sign(this.#private);
    return token ? { authorization: `DPoP ${token}`, dpop: proof } : { dpop: proof };
  }

  /** Agrees, once, to act under a parent. */
  consent(issuer: string, parent: string): Promise<string> {
    const { did } = this;
    const iat = now();
    return new SignJWT({ jti: randomUUID(), iat, exp: iat + consentSeconds, iss: did, sub: did, aud: issuer, parent })
      .setProtectedHeader({ alg: "EdDSA", typ: "mandat-consent+jwt" })
      .sign(this.#private);
  }
}
