import asyncio
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from conftest import API, BARE, enrol, operator, refusal

import mandat
from mandat._member import raised_as


def test_a_block_narrows_and_then_ends_the_subtree(lead):
    with pytest.raises(KeyError), lead.delegate("a", tools=["api/GET"], ttl=timedelta(minutes=2), intent="é") as a:  # noqa: PT012
        held, below = a.delegation(), a.delegate("b")
        assert below.client().get(API).json()["agent"] == below.did != a.did
        raise KeyError
    assert (held.name, held.intent, list(held.grant["tools"])) == ("a", "é", ["api/GET"])
    assert held.ends <= datetime.now(UTC) + timedelta(minutes=2)
    assert refusal(below.client().get, API).reason == "revoked"
    assert isinstance(refusal(a.delegation), mandat.Stopped)
    assert lead.client().get(API).is_success


def test_a_request_never_widens_by_mistake(lead):
    reader = lead.delegate("reader", tools=["api/GET"])
    wider = refusal(reader.delegate, "wider", scope=["admin"])
    assert (wider.reason, bool(wider.hint)) == ("invalid_scope", True)
    assert vars(pickle.loads(pickle.dumps(wider))) == vars(wider)  # noqa: S301
    for mistake in ({"tool": ["api/GET"]}, {"tool": None}, {"ttl": 0}, {"ttl": "soon"}):
        assert refusal(lead.delegate, "x", **mistake).reason == "invalid_authorization_details"
    assert refusal(lead.delegate("none", tools=[]).client().get, API).reason == "tool"
    assert refusal(reader.root, "x").reason == "unauthorized_client"


def test_a_root_for_a_user(tmp_path):
    token = httpx.get(os.environ["TEST_USER_TOKEN_URL"]).text
    with mandat.Agent.load(enrol(tmp_path, "assistant")) as lead, lead.root_for(token + "\n", "task") as task:
        assert task.delegate("reader").client().get(API).json()["subject"] == "corp:alice"
        assert refusal(task.client().post, API).reason == "tool"
        assert token[:-5] not in str(refusal(lead.root_for, token[:-5], "task"))


def test_no_proxy_answers_for_an_authority_on_loopback(lead_file, monkeypatch):
    monkeypatch.setenv("http_proxy", BARE)
    monkeypatch.setenv("no_proxy", "other.example")
    with mandat.Agent.load(lead_file) as lead:
        assert lead.check("echo", {"a": 1}) == {"a": 1}


def test_threads_share_one_root_and_one_renewal(lead, wire, skip_ahead):
    client = lead.client()
    for tokens in (1, 2):
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(lambda _: client.get(API).is_success, range(24)))
        assert wire.count("/token") == tokens
        skip_ahead(250)
    assert sum(b"client_credentials" in request.content for request in wire.sent) == 1


def test_a_token_outlasts_an_outage_until_it_expires(lead, wire, skip_ahead):
    client = lead.delegate("child").client()
    wire.answer = lambda request: httpx.Response(502) if request.url.path == "/token" else None
    skip_ahead(250)
    assert client.get(API).is_success
    asked = wire.count("/token")
    assert client.get(API).is_success
    assert wire.count("/token") == asked
    skip_ahead(301)
    assert isinstance(refusal(client.get, API), mandat.Unavailable)


def test_a_lead_takes_a_fresh_root_and_close_ends_them_all(lead, skip_ahead):
    early, first = lead.delegate("early"), lead.delegation().id
    skip_ahead(2000)
    late = lead.delegate("late")
    assert lead.delegation().id != first
    lead.close()
    assert [refusal(child.client().get, API).reason for child in (early, late)] == ["revoked", "revoked"]


def test_a_lead_outlives_its_root_but_not_its_own_stop(lead):
    task = lead.root("task")
    operator("revoke", task.delegation().id)
    assert isinstance(refusal(task.delegate, "x"), mandat.Stopped)
    operator("revoke", lead.delegation().id)
    assert lead.delegate("again").client().get(API).is_success
    operator("revoke", lead.did)
    assert isinstance(refusal(lead.delegate, "x"), mandat.Stopped)


def test_close_ends_what_the_authority_has_lost(lead, wire, skip_ahead):
    wire.loses = True
    child = lead.delegate("child")
    wire.loses = False
    below, early = child.delegate("below"), lead.delegate("early")
    skip_ahead(250)
    assert refusal(child.delegation).reason == "invalid_grant"
    late = lead.delegate("late")
    child.close()
    assert refusal(below.client().get, API).reason == "revoked"
    assert all(agent.client().get(API).is_success for agent in (early, late))
    lead.close()
    assert [refusal(agent.client().get, API).reason for agent in (early, late)] == ["revoked", "revoked"]


def test_a_close_that_fails_can_be_repeated(lead, wire):
    child = lead.delegate("child")
    below = child.delegate("below").client()
    wire.answer = lambda request: httpx.Response(502)
    assert isinstance(refusal(child.close), mandat.Unavailable)
    wire.answer = lambda request: None
    assert below.get(API).is_success
    child.close()
    assert refusal(below.get, API).reason == "revoked"


def test_a_cancelled_task_ends_its_delegation(lead):
    async def main():
        started = asyncio.Queue()

        async def work():
            async with lead.aroot("task") as task:
                started.put_nowait(task.delegate("below"))
                await asyncio.Event().wait()

        running = asyncio.create_task(work())
        below = await started.get()
        running.cancel()
        await asyncio.wait([running])
        return below

    assert refusal(asyncio.run(main()).client().get, API).reason == "revoked"


def test_a_refusal_in_a_frameworks_kind_keeps_every_field():
    asked = mandat.ApprovalRequired("approval_required", "wait", "a hint", "apr_1", "https://example.com/apr_1")
    with pytest.raises(ArithmeticError) as caught, raised_as(ArithmeticError):
        raise asked
    assert vars(caught.value) == vars(pickle.loads(pickle.dumps(caught.value))) == vars(asked)  # noqa: S301
