import json
from pathlib import Path

import pytest

from capaudit.judge.log import read_log
from support.judge_server import (
    Response,
    build_completion,
    build_error,
    choose_good_caption,
)
from support.judge_workspace import LOG, PRICES

UPSTREAM = {"code": 502, "message": "Provider disconnected"}


MODERATED = {"code": 403, "message": "Not allowed", "metadata": {"flagged_input": "a kite"}}


def build_partial_response(**choice):
    response = build_completion("Caption 1 is better", "error")
    response.body["choices"][0] |= choice
    return response


def reject_both_settings(body):
    if {"temperature", "top_p"} <= set(body):
        return "`temperature` and `top_p` cannot both be specified for this model."


def reject_each_setting(body):
    return next((f"`{n}` is deprecated." for n in ("temperature", "top_p") if n in body), None)


def reject_as_reasoning_model(body):
    names = [name for name in ("max_tokens", "top_p", "temperature") if name in body]
    return f"Unsupported parameter: '{names[0]}' is not supported." if names else None


def test_request_contains_settings(workspace, server):
    workspace.write_battles(1)
    workspace.run_judge("--max-tokens", 99, "--set", "top_p=null", "--set", "reasoning_effort=low")
    body = server.requests[0].body
    del body["messages"]
    limits = {"max_tokens": 99, "max_completion_tokens": 99}
    assert body == {"model": "stub", "temperature": 0, "reasoning_effort": "low", **limits}


@pytest.mark.parametrize("refused", ["max_tokens", "max_completion_tokens"])
def test_rejected_token_limit_name_falls_back(workspace, server, refused):
    workspace.write_battles(5)
    unsupported = build_error(400, f"Unsupported parameter: '{refused}'")
    server.respond = lambda request: (
        unsupported if refused in request.body else choose_good_caption(request)
    )
    assert workspace.run_judge_json()["status"] == {"ok": 5}
    accepted = [request.body for request in server.requests if refused not in request.body]
    assert len(server.requests) <= 7
    assert all(body.get("max_tokens", body.get("max_completion_tokens")) for body in accepted)


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (build_partial_response(error=UPSTREAM), "Provider disconnected"),
        (build_partial_response(), "Caption 1 is better"),
        (Response({"error": UPSTREAM}), "Provider disconnected"),
        (Response({"error": UPSTREAM, "choices": []}), "Provider disconnected"),
        (Response({"error": {"code": 502}}), '"code": 502'),
    ],
)
def test_error_inside_200_is_retried_and_gives_no_verdict(workspace, server, response, expected):
    workspace.write_battles(1)
    server.respond = lambda request: response
    assert workspace.run_judge_json("--retries", 2, exit_code=2)["status"] == {"error": 1}
    assert len(server.requests) == 3
    (reply,) = read_log(LOG).replies.values()
    assert expected in reply.error
    server.respond = lambda request: (
        response if request.index == 3 else choose_good_caption(request)
    )
    assert workspace.run_judge_json()["status"] == {"ok": 1}


def test_partial_reply_is_charged(workspace, server):
    workspace.write_battles(1)
    server.respond = lambda request: (
        choose_good_caption(request) if request.index else build_partial_response()
    )
    assert workspace.run_judge_json(*PRICES)["usage"]["cost"] == pytest.approx(2 * 0.54)


@pytest.mark.parametrize("flagged", [0, 3])
@pytest.mark.parametrize(
    "response",
    [
        Response({"error": MODERATED}, 403),
        build_error(400, "The response was filtered", "content_filter"),
        build_error(400, "Your input image is not allowed", "content_policy_violation"),
    ],
)
def test_flagged_input_gives_content_filter_and_run_finishes(workspace, server, response, flagged):
    workspace.write_battles(6)
    server.respond = lambda request: (
        response if f"kite {flagged}" in request.text else choose_good_caption(request)
    )
    report = workspace.run_judge_json(*PRICES, "--budget", 100)
    assert report["status"] == {"ok": 5, "content_filter": 1}
    assert report["usage"]["cost"] == pytest.approx(5 * 0.54)
    assert response.body["error"]["message"] in workspace.read_verdicts()["reason"][flagged]
    assert workspace.run_judge_json()["usage"]["calls"] == 0


def test_caparena_settings_are_sent_and_replayed(workspace, server):
    workspace.write_battles(1)
    Path("system.txt").write_text("Judge fairly.")
    options = "--model gpt-4o-2024-08-06 --set temperature=0.1 --set top_p=0.9 --max-tokens 1500"
    options = [*options.split(), "--detail", "high", "--system", "system.txt"]
    judge = workspace.run_judge_json(*options)["judge"]
    body = server.requests[0].body
    assert (body["temperature"], body["top_p"], body["max_tokens"]) == (0.1, 0.9, 1500)
    assert body["messages"][0] == {"role": "system", "content": "Judge fairly."}
    assert body["messages"][1]["content"][0]["image_url"]["detail"] == "high"
    assert list(read_log(LOG).judges) == [judge]
    assert json.loads(workspace.run_judge(*options, "--offline", "--json").stdout)["status"] == {
        "ok": 1
    }


def test_content_parts_are_joined(workspace, server):
    workspace.write_battles(1)
    server.respond = lambda request: build_completion(
        [{"type": "text", "text": choose_good_caption(request)}]
    )
    assert workspace.run_judge_json()["status"] == {"ok": 1}


@pytest.mark.parametrize("wrapper", ["none", "openrouter", "openrouter_200", "gemini"])
@pytest.mark.parametrize(
    ("get_rejection", "expected"),
    [
        (reject_both_settings, {"top_p"}),
        (reject_each_setting, {"temperature", "top_p"}),
        (reject_as_reasoning_model, {"temperature", "top_p"}),
    ],
)
def test_rejected_default_sampling_is_dropped_and_logged(
    workspace, server, get_rejection, expected, wrapper
):
    workspace.write_battles(6)

    def build_response(request):
        message = get_rejection(request.body)
        if not message:
            return choose_good_caption(request)
        forwarded = {"code": 400, "message": "Provider error", "metadata": {"raw": message}}
        return {
            "none": build_error(400, message),
            "openrouter": Response({"error": forwarded}, 400),
            "openrouter_200": Response({"error": forwarded}),
            "gemini": Response([{"error": {"message": message}}], 400),
        }[wrapper]

    server.respond = build_response
    result = workspace.run_judge("--json")
    report = json.loads(result.stdout)
    assert report["status"] == {"ok": 6}
    assert report["dropped_settings"] == dict.fromkeys(expected, 6)
    assert "rejected top_p" in result.stderr
    assert len(server.requests) <= 6 + 3
    sent = server.requests[-1].body
    del sent["model"], sent["messages"]
    assert {"temperature", "top_p"} - set(sent) == expected
    assert [reply.sent_parameters for reply in read_log(LOG).replies.values()] == [sent] * 6
    server.requests.clear()
    assert workspace.run_judge_json()["judge"] == report["judge"]
    assert not server.requests


def test_rejected_user_setting_stops_run_with_hint(workspace, server):
    workspace.write_battles(6)
    rejection = build_error(400, "'temperature' does not support 0.2")
    server.respond = lambda request: (
        rejection if "temperature" in request.body else choose_good_caption(request)
    )
    result = workspace.run_judge("--set", "temperature=0.2", exit_code=2)
    assert "--set temperature=null" in result.stderr
    assert len(server.requests) == 1


def test_default_token_limit_leaves_room_for_thinking(workspace, server):
    workspace.write_battles(3)
    truncated = build_completion("", "length")
    server.respond = lambda request: (
        truncated if request.body["max_tokens"] < 5000 else choose_good_caption(request)
    )
    assert workspace.run_judge_json()["status"] == {"ok": 3}


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large. This model supports at most 2048 completion tokens.",
        "This model's maximum context length is 4096 tokens. However, you requested more.",
        "max_tokens: 8192 > 2048, which is the maximum allowed number of output tokens",
    ],
)
def test_rejected_token_limit_is_lowered_unless_explicit(workspace, server, message):
    workspace.write_battles(3)

    def build_response(request):
        limit = request.body.get("max_tokens") or request.body["max_completion_tokens"]
        return build_error(400, message) if limit > 2048 else choose_good_caption(request)

    server.respond = build_response
    assert workspace.run_judge_json()["status"] == {"ok": 3}
    limits = [request.body["max_tokens"] for request in server.requests]
    assert limits == [8192, 4096, 2048, 2048, 2048]
    assert message in workspace.run_judge("--max-tokens", 8192, exit_code=2).stderr


@pytest.mark.parametrize("index", [0, 2])
def test_truncation_as_400_is_length_charged_and_final(workspace, server, index):
    workspace.write_battles(4)
    message = "Could not finish the message because max_tokens or model output limit was reached."
    truncated = build_error(400, message)
    server.respond = lambda request: (
        truncated if f"kite {index}" in request.text else choose_good_caption(request)
    )
    report = workspace.run_judge_json(*PRICES, "--budget", 100)
    assert report["status"] == {"ok": 3, "length": 1}
    assert report["usage"]["output_tokens"] == 3 * 20 + 8192
    assert report["usage"]["cost"] > 3 * 0.54 + 8192 * 0.002
    assert report["usage"]["calls_with_estimated_usage"] == 1
    workspace.run_judge()
    assert len(server.requests) == 4


def test_truncation_as_400_consumes_budget(workspace, server):
    workspace.write_battles(10)
    server.respond = lambda request: build_error(400, "Could not finish the message")
    assert "budget" in workspace.run_judge(*PRICES, "--budget", 40, exit_code=2).stderr
    assert len(server.requests) == 2
