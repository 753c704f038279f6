import dataclasses
import enum
import io
import json
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict
from uuid import UUID

import pytest
from conftest import operator, refusal
from pydantic import AwareDatetime, BaseModel, Field, HttpUrl, RootModel, SecretStr, field_serializer

from mandat import guard
from mandat._arguments import retyped

ID = "12345678-1234-5678-1234-567812345678"


class Order(BaseModel, frozen=True):
    total: Decimal = Field(alias="Total")
    to: str = Field("acct-1", exclude=True)
    note: str | None = None
    parts: list["Order"] = []

    @field_serializer("total")
    def rounded(self, total):
        return 0


@dataclasses.dataclass
class Span:
    start: date
    end: date | None = None


@guard(name="echo")
def echo(value):
    return value


@pytest.mark.parametrize(
    ("value", "seen"),
    [
        (Path("/srv/a b"), "/srv/a b"),
        (date(2027, 1, 4), "2027-01-04"),
        (datetime(2027, 1, 4, 9, tzinfo=UTC), "2027-01-04T09:00:00+00:00"),
        (timedelta(minutes=2), 120),
        (UUID(ID), ID),
        (Decimal("12.50"), 12.5),
        ({"b", "a"}, ["a", "b"]),
        ({7: 1, UUID(ID): 2, enum.Enum("Size", {"BIG": "big"}).BIG: 3}, {"7": 1, ID: 2, "big": 3}),
        (HttpUrl("https://example.com/a"), "https://example.com/a"),
        (RootModel[list[int]]([1]), [1]),
        (Span(date(2027, 1, 4)), {"start": "2027-01-04"}),
        (Order(Total=5), {"total": 5, "to": "acct-1", "parts": []}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_typed_argument_is_checked_as_json_and_keeps_its_type(lead, value, seen):
    with lead.delegate("x", tools={"host/echo": {"args": {"value": {"equals": seen}}}}):
        assert (echo(value), type(echo(value))) == (value, type(value))
        assert refusal(echo, [value]).reason == "argument"


def test_a_decimal_is_not_rounded(lead):
    with lead.delegate("x", tools={"host/echo": {"args": {"value": {"max": 500}}}}):
        assert echo(Decimal("499.99999999999999999999999"))
        assert refusal(echo, Decimal("500.00000000000000000000001")).reason == "argument"


def test_a_model_is_copied_and_a_secret_is_not_sent(lead, wire):
    order = Order(Total=5)
    wire.answer = lambda request: order.parts.append(Order(Total=5000))
    with lead.acting():
        assert echo(order).parts == []
        assert "hunter2" not in str(refusal(echo, SecretStr("hunter2")))
    assert not any(b"hunter2" in request.content for request in wire.sent)


def test_what_policy_changes_keeps_its_type(lead):
    search = guard(name="search")(lambda limit, since: (limit, since))
    reroute = guard(name="reroute")(lambda order: order)
    with lead.acting():
        assert repr(search(Decimal("70.5"), date(2027, 1, 4))) == repr((Decimal(50), date(2027, 1, 4)))
        assert reroute(Order(Total=5, to="acct-9")) == Order(Total=1, to="acct-2")
        assert "'order'" in refusal(reroute, Span(date(2027, 1, 4))).message


def test_a_denial_after_the_authoritys_yes_is_recorded(lead):
    with lead.acting():
        refusal(guard(name="misfit")(lambda: None))
    entries = operator("audit", "list", "--agent", lead.did, "--kind", "decision")["entries"]
    assert [entry["verdict"] for entry in entries] == ["denied", "overruled"], json.dumps(entries)


class Upload(BaseModel):
    content: bytes


class Point(TypedDict):
    x: int


def taking(annotation):
    def tool(value): ...

    tool.__annotations__ = {"value": annotation}
    return tool


@pytest.mark.parametrize("annotation", [bytes, io.BytesIO, list[bytes], Callable[[], int], Upload, SecretStr])
def test_what_cannot_be_checked_fails_when_the_tool_is_defined(annotation):
    with pytest.raises(TypeError, match=r"'value' of tool.*unchecked"):
        guard(taking(annotation))
    guard(unchecked=["value"])(taking(annotation))


@pytest.mark.parametrize(
    "annotation",
    [
        *(Any, object, Path, Order, Span, Point, HttpUrl, AwareDatetime, enum.Enum("Colour", "RED"), "Undefined"),
        *(bytes | str, Literal["a"], Annotated[int, b""], Sequence[Path], Mapping[str, Any], tuple[int, ...]),
        *("the path to read", "io.Undefined", type("UserId", (str,), {})),
    ],
)
def test_what_may_be_checked_is_defined(annotation):
    assert guard(taking(annotation)).__name__ == "tool"


def test_a_parameter_that_a_call_may_leave_out_is_defined(lead):
    @guard
    def send(text: str, attachments: tuple[bytes, ...] = ()):
        return text

    with lead.acting():
        assert send("hello") == "hello"


def test_policys_change_leaves_typed_keys_as_they_were():
    assert retyped({"counts": {7: 9, 8: Decimal(1)}}, {"counts": {"7": 2, "8": 1}}) == {"counts": {7: 2, 8: Decimal(1)}}
