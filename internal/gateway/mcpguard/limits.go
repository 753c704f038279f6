package mcpguard

import "time"

const (
	// maxChannels bounds the sessions of all delegations, and maxOwnChannels those
	// of one. Past either, the longest idle one is closed to make room.
	maxChannels    = 4096
	maxOwnChannels = 16
	// maxCalls bounds the requests and streams under way in one channel.
	maxCalls = 256
	// idleTime ends a channel that nobody uses, and with it a stdio server.
	idleTime = 30 * time.Minute

	// maxKept bounds what a channel keeps of a client's message: its initialize,
	// or the protocol's own _meta. Both have room for a client's icons.
	maxKept = 128 << 10
	// maxHandles bounds each of a channel's lists: tasks, abandoned requests, event
	// ids and unanswered questions. One that drops out can no longer be used.
	maxHandles = 1024
	// maxStates bounds the record of who was given which requestState.
	maxStates = 1 << 16

	// listTime allows a running gateway's server to download itself at its first start.
	listTime = 5 * time.Minute
	// A draft does not wait twice for a server that is always slow to start. A further list gets
	// againTime, or one part in againShare of the time that is left, if that is more.
	againTime  = 15 * time.Second
	againShare = 20
	// undeclaredTime is given to a server that declares no tools to list some all the same.
	undeclaredTime = 3 * time.Second
	// listLife is how long the definition of a tool that is not pinned is trusted.
	listLife = 5 * time.Second
	// Each call of a pinned tool lists the tools anew, up to pinBurst in a row and then
	// once in pinLife. Calls that come faster share a list for that long.
	pinLife  = time.Second
	pinBurst = 8
	// maxPages ends a list whose cursor never does.
	maxPages = 256

	// farewell is the time given to cancel work and end a session at the server.
	farewell = 3 * time.Second
	// maxCancelling bounds the cancellations that one channel sends at once.
	maxCancelling = 32
)
