"""One authority for all tests, and no framework's telemetry. `make test-frameworks` runs them."""

import os
import secrets
import tempfile

import pytest

HOME = tempfile.TemporaryDirectory()  # CrewAI writes there as soon as it is imported
os.environ.update(
    HOME=HOME.name,
    XDG_DATA_HOME=HOME.name,
    LANGSMITH_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="true",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_TRACING_ENABLED="false",
    HAYSTACK_TELEMETRY_ENABLED="false",
    OTEL_INSTRUMENTATION_A2A_SDK_ENABLED="false",
    OTEL_SDK_DISABLED="true",
)
pytest.register_assert_rewrite("scenario", "restart")

from mandat.testing import Authority  # noqa: E402

POLICY = """
version: 1
leads: [policed]
rules:
  - {name: cap, when: 'tool == "host/book" && args.seats > 2', verdict: modify, set: {seats: "2"}}
"""


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    policy = tmp_path_factory.mktemp("policy") / "policy.yaml"
    policy.write_text(POLICY)
    with Authority("--policy", policy) as authority:
        yield authority


@pytest.fixture(scope="session")
def policed(authority):
    return authority.lead("policed", {"tools": ["host/*"]})


@pytest.fixture
def lead(authority):
    """With one hop to spend, so that a handoff which delegates further down is refused."""
    return authority.lead("lead-" + secrets.token_hex(4), {"tools": ["host/*"], "depth": 1, "ttl": "1h"})
