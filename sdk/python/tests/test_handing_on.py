"""Delegations that leave the process, or outlast it."""

import asyncio
import json
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
from conftest import API, operator, refusal

import mandat
from mandat._key import Key, decode
from mandat.testing import Authority


def test_durable_keys_are_those_of_every_sdk():
    vectors = json.loads((Path(__file__).parents[2] / "testdata" / "durable.json").read_text(encoding="utf-8"))
    derived = [Key(decode(v["parent_seed"])).durable(v["subject"], v["id"]).did for v in vectors]
    assert vectors
    assert derived == [vector["did"] for vector in vectors]


def test_a_durable_delegation_outlasts_its_blocks_and_not_its_close(lead_file):
    def process():
        with mandat.Agent.load(lead_file) as lead, lead.root("task") as root, root.delegate("a", resume="t1") as child:
            return child, root

    (first, first_root), (second, later_root) = process(), process()
    assert first_root.client().get(API).is_success
    assert refusal(later_root.delegation).reason == "expired"  # nothing hangs below it
    assert first.delegation().id == second.delegation().id
    assert first.client().get(API).json()["agent"] == second.client().get(API).json()["agent"]
    assert "another" in refusal(mandat.Agent.load(lead_file).delegate, "a", resume="t1", tools=[]).message
    second.close()
    assert refusal(first.client().get, API).reason == refusal(process).reason == "revoked"
    with pytest.raises(TypeError, match="resume"):
        first.delegate("b", resume="")


def test_a_request_takes_durations_and_none(lead):
    held = lead.delegate("x", ttl="10m", tier=None, tools=None).delegation()
    assert timedelta(minutes=9) < held.ends - datetime.now(UTC) <= timedelta(minutes=10)
    assert held.grant["tools"] == lead.delegation().grant["tools"]


def test_a_child_keeps_its_key_to_itself(lead, lead_file, tmp_path):
    issuer = json.loads(lead_file.read_text())["issuer"]
    consent, other = mandat.Consent(issuer + "/", lead.did), mandat.Consent(issuer, lead.did)
    handover = lead.delegate_to(consent.text + "\n", "child", tools=["api/GET"])
    assert consent.accept(handover).client().get(API).json()["agent"] == json.loads(handover)["did"]
    with pytest.raises(mandat.CredentialError, match="does not match"):
        other.accept(handover)
    with pytest.raises(mandat.CredentialError, match="not a delegation from"):
        consent.accept(handover.replace(issuer, "http://127.0.0.1:1"))
    with pytest.raises(ValueError, match="empty"):
        lead.delegate_to(" ", "child")

    def command(*args, stdin=""):
        line = [os.environ["TEST_BINARY"], *args]
        return subprocess.run(line, cwd=tmp_path, input=stdin, text=True, check=True, stdout=subprocess.PIPE).stdout

    command("delegate", "--as", lead_file, "--name", "py", "--consent", "-", "--out", "to-py", stdin=other.text)
    assert other.accept((tmp_path / "to-py").read_bytes()).client().get(API).is_success
    command("keygen", "--issuer", issuer, "--out", "key")
    (tmp_path / "to-go").write_text(lead.delegate_to(command("consent", "--as", "key", "--parent", lead.did), "go"))
    command("accept", "to-go", "--as", "key", "--out", "child")
    assert mandat.Agent.load(tmp_path / "child").delegation().name == "go"


def test_a_question_charges_and_releases_nothing(lead):
    payer = lead.delegate("payer", budget={"calls": 1})
    approval = refusal(payer.ask, "pay", {"amount": 5}).approval
    operator("approvals", "approve", approval)
    payer.ask("pay", {"amount": 5})
    asyncio.run(payer.aask("pay", {"amount": 5}))
    assert payer.check("pay", {"amount": 5}) == {"amount": 5}
    assert refusal(payer.ask, "echo", {}).reason == "budget"


def test_a_plan(lead):
    plan = lead.request_plan([("host/pay", {"amount": 1}), ("host/pay", {"amount": 2})])
    operator("approvals", "approve", plan)
    lead.wait_for_approval(plan)
    assert [lead.check("pay", {"amount": amount}) for amount in (2, 1)] == [{"amount": 2}, {"amount": 1}]
    assert isinstance(refusal(lead.check, "pay", {"amount": 1}), mandat.ApprovalRequired)


def test_each_call_of_a_plan_has_its_answer(lead):
    plan = lead.request_plan([("host/echo", {"n": 1}), ("host/echo", {"n": 2})])
    second = operator("approvals", "list", plan)["approvals"][1]["id"]
    operator("approvals", "deny", second, "--note", "not that")
    operator("approvals", "approve", plan)
    answers = lead.wait_for_plan(plan)
    assert [(a.approved, a.state, a.note) for a in answers] == [(True, "approved", ""), (False, "denied", "not that")]
    assert asyncio.run(lead.await_plan(plan)) == answers
    assert refusal(lead.wait_for_approval, plan).message == "the plan is only partly approved"
    assert lead.check("echo", {"n": 1}) == {"n": 1}
    assert refusal(lead.check, "echo", {"n": 2}).reason == "policy"


def test_the_stop_signal(lead):
    parent = lead.delegate("parent")
    child = parent.delegate("child")
    child.watch(0.05)

    async def main():
        await child.awatch(0.05)
        waiting = [asyncio.create_task(child.awatch()), asyncio.create_task(asyncio.to_thread(child.watch))]
        await asyncio.to_thread(operator, "revoke", parent.did)
        return await asyncio.gather(*waiting, return_exceptions=True)

    assert [stop.reason for stop in asyncio.run(main())] == ["revoked", "revoked"]
    assert refusal(lead.delegate("brief", ttl=2).watch).reason == "expired"


def test_silence_is_borne_for_one_lease(lead, wire):
    def answer(request):
        if wire.count("/v1/delegations/watch") == 1:
            return httpx.Response(200, json={"state": "live", "lease_ms": 1500})
        raise httpx.ConnectError("refused")

    child = lead.delegate("child")
    wire.answer = answer
    assert isinstance(refusal(child.watch), mandat.Unavailable)
    assert wire.count("/v1/delegations/watch") > 5  # more than one request's own tries


def test_an_answer_that_comes_just_after_the_lease_is_heard(lead, wire):
    def answer(request):
        if wire.count("/v1/delegations/watch") > 1:
            time.sleep(min(0.7, patience := request.extensions["timeout"]["read"]))
            if patience < 0.7:
                raise httpx.ReadError("timed out")
        return httpx.Response(200, json={"state": "live", "lease_ms": 500})

    child = lead.delegate("child")
    wire.answer = answer
    child.watch(0)
    child.watch(0)
    assert wire.count("/v1/delegations/watch") == 2


def test_a_slow_delegation_holds_up_no_other_member_and_is_closed_with_the_team(lead, wire):
    began, free = threading.Event(), threading.Event()

    def answer(request):
        if b"slow" in request.content:
            began.set()
            assert free.wait(20)

    wire.answer = answer
    team = mandat.Team(lead, {"slow": {}, "quick": {}})
    with ThreadPoolExecutor() as pool:
        slow = [pool.submit(team.agent, "slow") for _ in range(2)]
        assert began.wait(20)
        team.agent("quick").check("read", {})
        threading.Timer(0.2, free.set).start()
        team.close()
    assert sum(b"slow" in request.content for request in wire.sent) == 1
    assert all(isinstance(each.exception() or refusal(each.result().watch, 0), mandat.Stopped) for each in slow)


def test_a_loop_that_was_blocked_for_a_lease_is_no_outage(monkeypatch):
    monkeypatch.setenv("MANDAT_BINARY", os.environ["TEST_BINARY"])

    async def main(lead):
        watching = []
        for _ in range(20):  # so that some are caught in each step of a request
            watching.append(asyncio.create_task(lead.awatch(3.5)))
            await asyncio.sleep(0.002)
        time.sleep(2.5)  # noqa: ASYNC251 - as a careless tool does
        await asyncio.wait_for(asyncio.gather(*watching), 60)

    with Authority("--lease", "2s") as authority:
        lead = authority.lead("lead", {"tools": ["host/*"]})
        asyncio.run(main(lead))
        authority.close()
        assert isinstance(refusal(asyncio.run, lead.awatch()), mandat.Unavailable)


def test_a_watch_ends_on_time_at_whatever_step_its_request_is(lead):
    async def main():
        for _ in range(8):
            watching = []
            for milliseconds in range(1, 60, 2):
                watching.append(asyncio.create_task(lead.awatch(milliseconds / 1000)))
                await asyncio.sleep(0.001)
            assert not (await asyncio.wait(watching, timeout=20))[1]

    asyncio.run(main())
