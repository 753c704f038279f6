// Has a passkey sign a form[data-passkey] before it is sent. The authority says what to ask of
// the passkey, for the form as it was filled in. The form itself is never changed, so a cancelled prompt loses nothing.
"use strict";
{
  const decode = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
  const encode = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const credentials = (prompt) => prompt.credentials.map((id) => ({ type: "public-key", id: decode(id) }));

  const causes = {
    NotAllowedError: "the passkey's prompt was cancelled or timed out, or this device has none of your passkeys",
    InvalidStateError: "this device has one of your passkeys already",
    SecurityError: "this page is not at the authority's own address",
  };

  // A new passkey is kept here until it is sent, so that a cancelled second prompt does not strand it on its device.
  let created;
  let busy = false;

  async function ask(action, fields) {
    const reply = await fetch(action + "/challenge", { method: "POST", body: fields });
    if (reply.status >= 500) throw new Error("the authority does not answer");
    return reply.ok ? reply.json() : null; // the form's own address words a refusal
  }

  async function create(prompt) {
    const { response } = await navigator.credentials.create({
      publicKey: {
        rp: { id: prompt.site, name: "Mandat" },
        user: { id: decode(prompt.new.id), name: prompt.new.name, displayName: prompt.new.name },
        challenge: decode(prompt.challenge),
        pubKeyCredParams: prompt.new.algorithms.map((alg) => ({ type: "public-key", alg })),
        excludeCredentials: credentials(prompt),
        authenticatorSelection: { residentKey: "preferred", userVerification: "required" },
        attestation: "none",
        timeout: prompt.millis,
      },
    });
    return JSON.stringify({ challenge: prompt.challenge, client_data: encode(response.clientDataJSON), attestation: encode(response.attestationObject) });
  }

  async function sign(prompt) {
    const { id, response } = await navigator.credentials.get({
      publicKey: { rpId: prompt.site, challenge: decode(prompt.challenge), allowCredentials: credentials(prompt), userVerification: "required", timeout: prompt.millis },
    });
    return JSON.stringify({
      time: prompt.time,
      credential: id,
      client_data: encode(response.clientDataJSON),
      authenticator_data: encode(response.authenticatorData),
      signature: encode(response.signature),
    });
  }

  // send posts exactly the fields that were signed, whatever has happened to the form since.
  function send(action, fields) {
    const copy = element("form", { method: "post", action, hidden: true });
    for (const [name, value] of fields) copy.append(element("input", { type: "hidden", name, value }));
    created = undefined; // Back may return to this page as it is
    document.body.append(copy);
    HTMLFormElement.prototype.submit.call(copy);
  }

  function explain(near, error, sendUnsigned) {
    const cause = navigator.credentials ? (causes[error.name] ?? error.message) : "this browser has no passkeys";
    const notice = element("p", { id: "unsigned", className: "notice warn", role: "alert", textContent: `Nothing was sent: ${cause}. ` });
    if (sendUnsigned) notice.append(element("button", { type: "button", textContent: "Deny without a passkey", onclick: sendUnsigned }));
    near.before(notice);
    notice.scrollIntoView({ block: "nearest" });
  }

  async function submit(form, button) {
    const action = form.getAttribute("action");
    // Browsers send each line's end in a form as CRLF.
    const fields = new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, value.replace(/\r?\n/g, "\r\n")]));
    const near = button?.closest("[data-live], ul") ?? form; // which outlasts a live update
    let prompt;
    document.getElementById("unsigned")?.remove();
    try {
      if (created && form.id === "add") fields.set("created", created);
      prompt = await ask(action, fields);
      if (prompt?.new) {
        fields.set("created", (created = await create(prompt)));
        prompt = await ask(action, fields);
      }
      if (prompt) fields.set("assertion", await sign(prompt));
      send(action, fields);
    } catch (error) {
      explain(near, error, prompt?.optional && (() => send(action, fields)));
    }
  }

  addEventListener(
    "submit",
    (event) => {
      if (!event.target.hasAttribute("data-passkey")) return;
      event.preventDefault();
      event.stopPropagation();
      if (busy) return;
      busy = true;
      submit(event.target, event.submitter).finally(() => (busy = false));
    },
    { capture: true },
  );
}
