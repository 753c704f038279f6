package issuer

import _ "time/tzdata" // a policy may name a time zone, and a container image may have none
