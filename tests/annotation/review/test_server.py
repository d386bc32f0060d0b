import json
import socket
import threading
import time
import webbrowser
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from phspd.annotation.review.review import Review
from phspd.annotation.review.server import serve_review
from phspd.storage.decisions import read_decisions

REJECTION = json.dumps({"start": 2, "stop": 4, "accepted": False})


def request(address, route, body=None, **headers):
    parts = urlsplit(address)
    connection = HTTPConnection(parts.netloc, timeout=60)
    headers = {"Content-Type": "application/json"} | headers
    connection.request("GET" if body is None else "POST", parts.path + route, body, headers)
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, content, response.headers


@pytest.fixture
def address(labels):
    with serve_review(labels) as served:
        yield served


def test_the_page_and_a_tunnel_to_it_can_decide(address, labels):
    assert urlsplit(address).hostname == "127.0.0.1"
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert request(address, "takes/0/decisions", REJECTION, **tunnel)[0] == 200
    assert read_decisions(labels).ranges == ((2, 4, False),)
    status, _, headers = request(address, "")
    assert (status, headers["Cache-Control"]) == (200, "no-store")
    assert "default-src 'self'" in headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in headers


def test_other_sites_can_neither_read_nor_decide(address, labels):
    root = f"http://{urlsplit(address).netloc}"
    strangers = [
        (address, {"Origin": "http://other.example"}),
        (address, {"Origin": "http://127.0.0.1"}),
        (address, {"Origin": "null"}),
        (address, {"Host": "other.example", "Origin": "http://other.example"}),
        (address, {"Host": "localhost.other.example"}),
        (f"{root}/", {}),
        (f"{root}/guessed/", {}),
    ]
    for where, headers in strangers:
        assert request(where, "takes", **headers)[0] == 403
        assert request(where, "takes/0/decisions", REJECTION, **headers)[0] == 403
    form = {"Content-Type": "text/plain"}
    assert request(address, "takes/0/decisions", REJECTION, **form)[0] == 415
    assert not read_decisions(labels).ranges


def test_bad_requests_get_an_answer_and_change_nothing(address, labels):
    for route in ("../server.py", "%2e%2e/server.py", "takes/1", "takes/0/decisions", "takes/-1"):
        assert request(address, route)[0] == 404
    for body in ("", "[]", '{"start": 1.5, "stop": 2, "accepted": true}', b'{"\xff": 1}'):
        assert request(address, "takes/0/decisions", body)[0] == 400
    assert request(address, "takes/0/decisions", "", **{"Content-Length": "99999"})[0] == 400
    status, message, _ = request(address, "takes/0/decisions", REJECTION.replace("4", "1"))
    assert (status, b"not a range" in message) == (422, True)
    assert not read_decisions(labels).ranges


def test_stopping_finishes_the_frame_in_hand_and_takes_no_more(labels, monkeypatch):
    started, draw = threading.Event(), Review.frame

    def slowly(*arguments, **options):
        started.set()
        time.sleep(0.3)
        return draw(*arguments, **options)

    monkeypatch.setattr(Review, "frame", slowly)
    with serve_review(labels) as address:
        parts = urlsplit(address)
        connection = HTTPConnection(parts.netloc, timeout=60)
        connection.request("GET", f"{parts.path}takes/0/frames/5")
        assert started.wait(60)
    assert len(json.load(connection.getresponse())["views"]) == 3
    connection.request("GET", f"{parts.path}takes")
    assert connection.getresponse().status == 503


def test_the_command_opens_the_page_and_stops_cleanly(cli, labels, monkeypatch):
    visits = []

    def visit(address):
        visits.append((address, json.loads(request(address, "takes")[1])[0]["name"]))
        raise KeyboardInterrupt

    monkeypatch.setattr(webbrowser, "open", visit)
    outcome = cli("review", labels)
    ((address, name),) = visits
    assert (outcome.code, name) == (0, "boxe é")
    assert address in outcome.out


def test_the_command_names_what_is_wrong(cli, labels, scene, tmp_path):
    assert "There is no" in cli("review", tmp_path / "typo").err
    assert "no labels.npz in or under" in cli("review", scene.take).err
    assert "typo" in cli("review", labels, "--from", tmp_path / "typo").err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli("review", labels, "--port", taken.getsockname()[1])
    assert (outcome.code, "another --port" in outcome.err) == (1, True)
