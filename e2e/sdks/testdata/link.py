"""One link of a chain: delegate to the next, then try both kinds of tool for each line of input."""

import sys

import mandat

own, child, url = sys.argv[1:]
agent = mandat.Agent.load(own)
agent.delegate("typescript").save(child)
client, echo = agent.client(), mandat.guard(name="echo", agent=agent)(lambda: None)


def outcome(call):
    try:
        call()
    except mandat.Stopped as stop:
        return stop.reason
    return "admitted"


for line in sys.stdin:
    print(line.strip(), outcome(lambda: client.get(url).raise_for_status()), outcome(echo), flush=True)
