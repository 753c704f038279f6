module github.com/mandat/mandat/bench

go 1.26.0

require (
	github.com/biscuit-auth/biscuit-go/v2 v2.2.0
	github.com/modelcontextprotocol/go-sdk v1.9.1
)

require (
	github.com/alecthomas/participle/v2 v2.0.0 // indirect
	github.com/google/jsonschema-go v0.4.3 // indirect
	github.com/segmentio/asm v1.2.1 // indirect
	github.com/segmentio/encoding v0.5.4 // indirect
	github.com/yosida95/uritemplate/v3 v3.0.2 // indirect
)
