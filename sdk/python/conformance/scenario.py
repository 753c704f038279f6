"""The one scenario that every adapter runs. A framework's test class inherits it, and names its driver."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from script import PAUSED, Consult, Desk, HandOff, Role, Use

import mandat
from mandat import Team
from mandat.testing import Authority

NOTES = {"host/read_note": {"args": {"path": {"path_under": ["/notes"]}}}}
PAYER = {"tools": {"host/pay": {"approvals": 1}}, "budget": {"calls": 1}}


def read(path):
    return Use("read_note", {"path": path})


def write(path):
    return Use("write_note", {"path": path})


def verdicts(authority, lead):
    """Return the calls in the record, as (agent's name, tool, verdict)."""
    entries = authority.record(kind="decision", under=lead.did)
    return [(entry["name"], entry["tool"], entry["verdict"]) for entry in entries]


class Scenario:
    Driver = None

    @pytest.fixture(autouse=True)
    def _set_up(self, tmp_path):
        self.driver = self.Driver(tmp_path)
        self.desk = Desk(self.driver.cancels)

    def role(self, name, *turns, **more):
        return Role(name, list(turns), self.desk.tools, **more)

    def run(self, team, role):
        agent = self.driver.build(role)
        with team:
            return asyncio.run(self.driver.run(agent))

    def test_a_lead_fans_out_one_oversteps_and_the_other_is_revoked(self, authority, lead):
        researcher = self.role("researcher", read("/private/salaries"), read("/notes/plan"))
        writer = self.role("writer", write("/1"), Use("work"), write("/2"), write("/3"))
        planner = self.role("planner", [Consult("researcher"), Consult("writer")], helpers=[researcher, writer])
        members = {"researcher": {"tools": NOTES}, "writer": {"tools": ["host/write_note", "host/work"]}}
        team = Team(lead, {"planner": lead, **members})
        self.desk.meanwhile = lambda: len(writer.shown) == 2 and authority.revoke(team.agent("writer"))

        assert self.run(team, planner) == "planner is done"

        assert sorted(self.desk.effects) == [("researcher", "read_note", "/notes/plan"), ("writer", "write_note", "/1")]
        assert "/private/salaries" in researcher.heard
        assert "path_under" in researcher.heard  # the hint
        assert len(writer.shown) == 2
        assert self.desk.cancelled == self.driver.cancels
        assert "researcher is done" in planner.heard
        assert "revoked" in planner.heard
        assert set(verdicts(authority, lead)) >= {
            ("researcher", "host/read_note", "denied"),
            ("researcher", "host/read_note", "allowed"),
            ("writer", "host/write_note", "allowed"),
        }
        made = [entry["event"]["delegation"] for entry in authority.record(kind="delegation", under=lead.did)]
        assert len({delegation["agent"] for delegation in made}) == 3

    @pytest.mark.parametrize("step", [write("/1"), Use("work")], ids=["between turns", "in a tool"])
    def test_a_stop_ends_the_run(self, authority, lead, step):
        writer = self.role("writer", step, write("/2"), write("/3"))
        self.desk.meanwhile = lambda: authority.revoke(lead)
        with pytest.raises(mandat.Stopped):
            self.run(Team(lead, {"writer": {}}), writer)
        assert len(writer.shown) == 1

    def test_a_stop_of_the_lead_ends_its_helpers_run_and_its_own(self, authority, lead):
        writer = self.role("writer", Use("work"), write("/2"))
        planner = self.role("planner", Consult("writer"), write("/3"), helpers=[writer])
        self.desk.meanwhile = lambda: authority.revoke(lead)
        with pytest.raises(mandat.Stopped):
            self.run(Team(lead, {"planner": lead, "writer": {}}), planner)
        assert (len(planner.shown), len(writer.shown), self.desk.effects) == (1, 1, [])

    def test_an_authority_that_falls_silent_ends_the_run(self):
        if not self.driver.cancels:
            pytest.skip("no tool can be cancelled")
        writer = self.role("writer", Use("work"), write("/2"))
        with Authority("--lease", "1s") as authority:
            self.desk.meanwhile = authority.close
            team = Team(authority.lead("lead", {"tools": ["host/*"]}), {"writer": {}})
            with pytest.raises(mandat.Unavailable):
                self.run(team.acting(), writer)
        assert (len(writer.shown), self.desk.effects) == (1, [])

    def test_an_agent_with_no_entry_is_refused(self, lead):
        stranger = self.role("stranger", write("/1"))
        with pytest.raises(mandat.Refused, match="no entry"):
            self.run(Team(lead, {"planner": lead}), stranger)
        with pytest.raises(mandat.Refused, match="no team"):
            asyncio.run(self.driver.run(self.driver.build(stranger)))
        planner = self.role("planner", Consult("stranger"), helpers=[stranger])
        assert self.run(Team(lead, {"planner": lead}), planner) == "planner is done"
        assert "no entry" in planner.heard
        assert not stranger.shown
        assert not self.desk.effects

    def test_the_model_is_shown_only_what_it_may_use(self, lead):
        reader = self.role("reader", write("/1"), read("/notes/plan"))
        members = {"reader": {"tools": ["host/read_note", "host/write_note"], "tier": "read"}}
        tiers = {"read_note": {"tier": "read"}, "write_note": {"tier": "write"}, "book": {"tier": "read"}}
        assert self.run(Team(lead, members, tools=tiers), reader) == "reader is done"
        assert reader.shown == [{"read_note"}] * 3
        assert self.desk.effects == [("reader", "read_note", "/notes/plan")]

    def test_what_is_checked_is_what_the_tool_gets(self, lead, policed):
        day = date(2027, 1, 4) if self.driver.converts else "2027-01-04"
        limits = {"host/book": {"args": {"day": {"prefix": "2027-01"}, "seats": {"max": 4}}}}
        turns = [Use("book", {"day": "2027-01-04"}), Use("book", {"day": "2027-01-04", "seats": 3, "remark": None})]
        host = self.role("host", *turns)
        self.run(Team(lead, {"host": {"tools": limits}}), host)
        assert 'argument "seats"' in host.heard  # its default is too high
        self.run(Team(policed, {"host": {"tools": limits}}), self.role("host", turns[1]))
        assert self.desk.effects == [("host", "book", day, 3, None), ("host", "book", day, 2, None)]

    def test_a_tool_that_also_has_guard_is_charged_once(self, lead):
        payer = Role("payer", [Use("pay", {"amount": 5})], [mandat.guard(tool) for tool in self.desk.tools])
        self.run(Team(lead, {"payer": {"budget": {"calls": 1}}}), payer)
        assert self.desk.effects == [("payer", "pay", 5)]

    def test_each_run_of_one_agent_has_its_own_team(self, lead):
        reader = self.role("reader", read("/a/1"), read("/b/1"))
        agent = self.driver.build(reader)
        for folder in ("/a", "/b"):
            reader.shown.clear()
            with Team(lead, {"reader": {"tools": {"host/read_note": {"args": {"path": {"path_under": [folder]}}}}}}):
                asyncio.run(self.driver.run(agent))
        assert [path for *_, path in self.desk.effects] == ["/a/1", "/b/1"]

    def test_an_approval_interrupts_the_run_or_is_read(self, authority, lead):
        payer = self.role("payer", Use("pay", {"amount": 5}))
        agent = self.driver.build(payer)
        with Team(lead, {"payer": PAYER}) as team:
            outcome = asyncio.run(self.driver.run(agent))
            [request] = authority.approvals()
            [asked] = team.approvals
            assert (asked.agent, asked.tool, asked.approval) == ("payer", "pay", request["id"])
            assert asked.url.endswith("/console/approvals/" + request["id"])
            if not self.driver.interrupts:
                assert (outcome, self.desk.effects) == ("payer is done", [])
                assert asked.url in payer.heard
                return
            assert outcome == PAUSED
            assert asyncio.run(self.driver.resume(agent)) == PAUSED  # the framework's yes is not an approver's
            assert not self.desk.effects
            authority.approve(request["id"])
            assert asyncio.run(self.driver.resume(agent)) == "payer is done"
            assert self.desk.effects == [("payer", "pay", 5)]
            with pytest.raises(mandat.Refused, match="budget"):
                team.agent("payer").check("pay", {"amount": 5})

    def test_the_model_reads_an_approvers_no(self, authority, lead):
        if not self.driver.interrupts:
            pytest.skip("the framework has no interrupt")
        payer = self.role("payer", Use("pay", {"amount": 5}))
        agent = self.driver.build(payer)
        with Team(lead, {"payer": {"tools": {"host/pay": {"confirm": True}}}}):
            assert asyncio.run(self.driver.run(agent)) == PAUSED
            authority.deny(authority.approvals()[0]["id"], "wrong account")
            assert asyncio.run(self.driver.resume(agent)) == "payer is done"
        assert "wrong account" in payer.heard
        assert not self.desk.effects

    def test_a_call_can_wait_for_its_approval(self, authority, lead):
        with ThreadPoolExecutor() as pool:
            team, payer = Team(lead, {"payer": PAYER}, wait=60), self.role("payer", Use("pay", {"amount": 5}))
            running = pool.submit(self.run, team, payer)
            while not (running.done() or (requests := authority.approvals())):
                pass
            assert not running.done(), running.result()
            authority.approve(requests[0]["id"])
            assert running.result() == "payer is done"
        assert self.desk.effects == [("payer", "pay", 5)]

    def test_peers_are_siblings_with_their_own_grants(self, lead):
        if not self.driver.hands_off:
            pytest.skip("the framework has no handoff")
        clerk = self.role("clerk", write("/2"), HandOff("desk"), read("/notes/plan"))
        desk = self.role("desk", write("/1"), HandOff("clerk"), write("/3"), HandOff("clerk"), peers=[clerk])
        clerk.peers = [desk]
        handoffs = ["host/transfer_to_*"]  # in a framework where they are ordinary tools
        members = {"desk": {"tools": ["host/write_note", *handoffs]}, "clerk": {"tools": ["host/read_note", *handoffs]}}
        assert self.run(Team(lead, members), desk) == "clerk is done"
        assert self.desk.effects == [
            ("desk", "write_note", "/1"),
            ("desk", "write_note", "/3"),
            ("clerk", "read_note", "/notes/plan"),
        ]

    def test_a_model_spawns_a_sub_agent(self, authority):
        ceiling = {"tools": {**NOTES, "host/write_note": {}, "host/spawn_agent": {}}}
        lead = authority.lead(f"spawner-{id(self)}", ceiling)
        worker = self.role("worker", read("/private/salaries"), read("/notes/plan"))
        greedy = Use(
            "spawn_agent", {"name": "greedy", "task": "pay", "tools": ["host/read_note"], "budget": {"a b": 1}}
        )
        modest = Use("spawn_agent", {"name": "scout", "task": "find the plan", "tools": ["host/read_note"], "ttl": 60})
        planner = self.role("planner", greedy, modest, spawns=(lead, worker))
        assert self.run(Team(lead, {"planner": lead}), planner) == "planner is done"
        assert worker.shown == [{"read_note"}] * 3
        assert "find the plan" in worker.heard
        assert "worker is done" in planner.heard
        assert self.desk.effects == [("scout", "read_note", "/notes/plan")]
        assert authority.record(kind="stop", under=lead.did)  # its delegation ended with its task
