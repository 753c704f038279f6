module github.com/mandat/mandat/bench

go 1.26.0

require github.com/biscuit-auth/biscuit-go/v2 v2.2.0

require github.com/alecthomas/participle/v2 v2.0.0 // indirect
