# yaml-language-server: $schema=../../docs/grant.schema.json
# Mail up to five colleagues at a time. Unnamed arguments, such as bcc, are refused.
tier: write
tools:
  mail/send:
    args:
      to:
        max_length: 5
        each: {email_domain: [example.com]}
      subject: {prefix: "[agent] "}
      body: {max_length: 20000}
budget: {calls: 50}
