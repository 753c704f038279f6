import asyncio
import enum
import inspect
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import httpx
import pytest
from conftest import operator, refusal
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

import mandat
from mandat import guard


@guard(tier="read")
def echo(value=None):
    return value


@guard(name="echo", tier="read")
async def aecho(value=None):
    return value


def only(name, **args):
    return {"host/" + name: {"args": {key: {"equals": value} for key, value in args.items()}}}


def test_a_framework_builds_the_same_schema():
    async def search(query: str, limit: int = 10) -> str:
        """Search the notes."""

    assert convert_to_openai_tool(tool(guard(search))) == convert_to_openai_tool(tool(search))
    assert inspect.iscoroutinefunction(guard(search))
    with pytest.raises(TypeError, match="below"):
        guard(tool(search))


def test_every_argument_is_checked_under_its_name(lead):
    @guard
    def run(a, /, b=2, *rest, c=None, **more):
        return a, b, rest, c, more

    with lead.delegate("x", tools=only("run", a=1, b=2)):
        assert run(1) == run(1, b=2, c=None) == (1, 2, (), None, {})
        for call in (lambda: run(1, 3), lambda: run(1, 2, 3), lambda: run(1, c=0), lambda: run(1, d=0)):
            assert refusal(call).reason == "argument"
        assert "two arguments" in refusal(run, 9, a=1).message
    with lead.delegate("x", tools=only("run", a=1, b=7)):
        assert refusal(run, 1).reason == "argument"
    with lead.acting():
        assert run(1, 2, 3, c=(4,), d=5) == (1, 2, (3,), (4,), {"d": 5})


def test_a_method_and_what_a_framework_injects(lead):
    class Tools:
        @guard(unchecked=["config"])
        def run(self, a, config):
            return config

    @guard(name="run")
    def no_method(self, a): ...

    with lead.delegate("x", tools=only("run", a=1)):
        assert Tools().run(1, Path) is Path
        assert refusal(no_method, "unseen", 1).reason == "argument"


def test_langchain_still_injects_its_config(lead):
    @tool
    @guard(unchecked=["config"])
    def run(a: int, config: RunnableConfig) -> list[str]:
        """Return the run's tags."""
        return config["tags"]

    with lead.delegate("x", tools=only("run", a=1)):
        assert run.invoke({"a": 1}, {"tags": ["t"]}) == ["t"]


def test_what_json_cannot_hold_is_refused_unasked(lead, wire):
    class Sly(str): ...

    loop = []
    loop.append(loop)
    with lead.acting():
        for value in (
            float("nan"),
            b"x",
            {1.5: 2},
            {1: 2, "1": 3},
            {b"x"},
            Decimal("NaN"),
            Sly(),
            "\ud800",
            {"\ud800": 1},
            [[object()]],
            loop,
        ):
            assert "'value'" in refusal(echo, value).message
    assert not wire.sent


def test_the_function_gets_the_value_that_was_checked(lead, wire):
    paths, colour = ["a"], enum.Enum("Colour", {"RED": "red"}).RED
    wire.answer = lambda request: paths.append("b")
    with lead.acting():
        assert echo(paths) == ["a"]
    with lead.delegate("x", tools=only("echo", value="red")):
        assert echo(colour) is colour


def test_policy_modifies_arguments(lead):
    search = guard(name="search")(lambda tags, limit=100: (tags, limit))
    remove = guard(name="remove")(lambda path, force=False: force)
    with lead.acting():
        assert search(("a",)) == (("a",), 50)
        assert remove("a") is False
        assert "leave it out" in refusal(remove, "a", force=True).hint  # the default was not judged
        assert guard(name="remove")(lambda force=None: force)(True) is None
        assert "'force'" in refusal(guard(name="remove")(lambda force: None), True).message
        assert "'unknown'" in refusal(guard(name="misfit")(lambda: None)).message


def test_tier_and_labels(lead):
    with lead.delegate("x", tier="write"):
        assert echo(1) == 1
        assert refusal(guard(name="echo")(lambda: None)).reason == "tier"
        assert refusal(guard(name="echo", tier="read", labels=["sensitive_data"])(lambda: None)).reason == "policy"


def test_the_enclosing_block_acts(lead):
    assert refusal(echo).reason == "no_agent"
    with lead.acting():
        with lead.delegate("x", tools=[]), ThreadPoolExecutor() as pool:
            assert refusal(echo).reason == "tool"
            assert pool.submit(echo).exception().reason == "no_agent"
            assert guard(name="echo", agent=lead)(lambda: 1)() == 1
        assert echo(1) == 1


def test_each_task_acts_as_its_own_agent(lead):
    @guard(name="echo")
    async def stream(value):
        yield value

    async def work(n):
        async with lead.adelegate(f"task-{n}", tools=only("echo", value=n)):
            assert [item async for item in stream(n)] == [n]
            with pytest.raises(mandat.Refused, match="argument"):
                await anext(stream(n + 1))
            assert await aecho(n) == n
            done = asyncio.Event()

            async def straggle():
                await done.wait()
                await aecho(n)

            straggler = asyncio.create_task(straggle())
        done.set()
        with pytest.raises(mandat.Stopped):
            await straggler

    async def main():
        with lead.acting():
            await asyncio.gather(*map(work, range(8)))

    asyncio.run(main())


@pytest.mark.parametrize("reply", [{}, {"decision": "true", "context": {}}, {"decision": False}, [], "down"])
def test_unsure_means_no(lead, wire, reply):
    def answer(request):
        if reply == "down":
            raise httpx.ConnectError("refused")
        return httpx.Response(200, json=reply)

    with lead.delegate("x").acting():
        wire.answer = answer
        assert isinstance(refusal(echo), mandat.Unavailable)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_approvals(lead, asynchronous):
    paid = []

    async def apay(amount):
        paid.append(amount)

    def pay(amount, wait):
        guarded = guard(name="pay", agent=lead, wait=wait)
        return (
            asyncio.run(guarded(apay)(amount)) if asynchronous else guarded(lambda amount: paid.append(amount))(amount)
        )

    asked = refusal(pay, 5, 0)
    assert isinstance(asked, mandat.ApprovalRequired)
    assert asked.url.endswith("/console/approvals/" + asked.approval)
    assert asked.url in str(asked)
    late = refusal(pay, 5, 0.2)
    assert (late.approval, late.url) == (asked.approval, asked.url)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(pay, 5, 30)
        time.sleep(0.2)
        assert not paid
        operator("approvals", "approve", asked.approval)
        waiting.result()
    second = refusal(pay, 5, 0).approval
    operator("approvals", "deny", second)
    wait = (lambda id: asyncio.run(lead.await_approval(id))) if asynchronous else lead.wait_for_approval
    assert refusal(wait, second).reason == "policy"
    assert paid == [5]
