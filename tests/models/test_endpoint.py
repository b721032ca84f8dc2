import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slideseek.configs.errors import InputError
from slideseek.configs.models import CallLimits, ModelSettings, ModelUse
from slideseek.models.gateway import Gateway, Route
from slideseek.models.interface import ModelError, ModelStopError, Request, user
from slideseek.models.structured import last_json_object, strict_schema
from slideseek.tasks.agents.differential import DifferentialReply
from slideseek.tasks.agents.llm_supervisor import SupervisorReply
from tests.support.scripted_server import Raw


@pytest.fixture
def connect(server, tmp_path):
    def gateway(key=None, limits=None, **settings):
        model = ModelSettings(**{"name": "scripted", "base_url": server.url} | settings)
        opened = Gateway({"m": Route(model, key)}, CallLimits(**limits or {}), tmp_path / "replies.sqlite")
        return lambda text="Hello": opened.complete("m", Request((user(text),)))

    return gateway


def test_no_optional_parameter_is_sent_unless_configured(connect, server):
    assert connect()().model == "scripted-1"
    connect(token_limit_field="max_tokens", request_options={"temperature": 0})()
    assert [set(seen.body) - {"model", "messages"} for seen in server.seen] == [
        {"max_completion_tokens"},
        {"max_tokens", "temperature"},
    ]


def test_retry_after_is_obeyed(connect, server):
    server.script["text"] += [
        Raw(status=429, headers={"Retry-After": "1"}),
        Raw(status=503, headers={"retry-after-ms": "1"}),
    ]
    assert connect()().text == "A"
    assert server.seen[1].started - server.seen[0].ended >= 1


@pytest.mark.parametrize(
    ("reply", "attempts"),
    [
        (Raw(status=500), 2),
        (Raw(status=400), 1),
        (Raw("late", delay=0.6), 2),
        (Raw(status=307, headers={"Location": "/elsewhere"}), 1),
    ],
)
def test_there_is_one_retry_layer_and_a_failure_is_not_stored(connect, server, reply, attempts):
    ask = connect(retries=1, timeout_s=0.3)
    server.always["text"] = reply
    with pytest.raises(ModelError):
        ask()
    assert len(server.seen) == attempts
    server.always["text"] = "mended"
    assert ask().text == "mended"


def test_an_empty_account_stops_every_call_at_once(connect, server):
    server.always["text"] = Raw(status=429, error={"type": "insufficient_quota", "code": "credit_balance_exhausted"})
    ask = connect()
    for text in "ab":
        with pytest.raises(ModelStopError, match="out of credit"):
            ask(text)
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"key": "wrong"}, "right key"), ({"key": "right", "name": "retired"}, "no model named retired")],
)
def test_key_and_name_are_checked_before_any_call(connect, server, settings, cause):
    server.key = "right"
    with pytest.raises(ModelStopError, match=cause):
        connect(**settings)()
    assert not server.seen


def test_a_reply_is_paid_for_once_across_threads_and_restarts(connect, server):
    server.delay = 0.1
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(connect(), ["same"] * 4))
    connect()("same")
    assert len(server.seen) == 1


def test_concurrency_and_rate_limits_hold(connect, server):
    server.delay = 0.1
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(connect(limits={"concurrency": 3}), "abcdefghijkl"))
        assert server.most_at_once() == 3
        started = time.monotonic()
        list(pool.map(connect(limits={"requests_per_minute": 600}), "mnopqr"))
    assert time.monotonic() - started >= 0.5


def test_the_spend_limit_is_never_passed(connect, server):
    server.always["text"] = "word" * 100
    ask = connect(limits={"spend": 0.55}, output_price=1000, max_reply_tokens=100)
    with ThreadPoolExecutor(10) as pool:
        outcomes = [pool.submit(ask, str(number)) for number in range(10)]
    assert len(server.seen) == 5
    assert all("spend limit" in str(outcome.exception()) for outcome in outcomes if outcome.exception())


@pytest.mark.parametrize(
    "host", ["example.invalid", "127.0.0.1.example.invalid", "localhost.example.invalid", "192.0.2.1"]
)
def test_a_host_off_this_machine_needs_consent(host, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for OpenAI only")
    with pytest.raises(InputError, match="--allow-remote"):
        ModelUse().resolve(f"m@https://{host}/v1")
    assert ModelUse(allow_remote=True).resolve(f"m@https://{host}/v1").api_key() is None


def test_model_addresses():
    assert ModelUse().resolve("org/m@v2@http://[::1]:80/v1/").label == "org/m@v2@http://[::1]:80/v1"
    assert ModelUse().resolve("models:/pathchat@best").base_url is None
    for address in ("m@localhost:8000", "http://localhost/v1", "m@http://key@localhost/v1", "m@ftp://localhost"):
        with pytest.raises(InputError):
            ModelUse().resolve(address)


@pytest.mark.parametrize("form", [SupervisorReply, DifferentialReply])
def test_schemas_are_strict_and_flat(form):
    schema = strict_schema(form)
    assert "$ref" not in json.dumps(schema)
    assert (schema["required"], schema["additionalProperties"]) == (list(form.model_fields), False)


@given(st.dictionaries(st.text(), st.text() | st.integers()), st.text().filter(lambda text: "{" not in text))
def test_json_is_found_among_any_prose(values, prose):
    assert last_json_object(f'{prose}{{"draft": 1}} ```json\n{json.dumps(values)}\n```{prose}') == values
