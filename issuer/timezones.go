package issuer

// A policy may name a time zone, and a container image may have none.
import _ "time/tzdata"
