"""The real gateway, between clients and servers that are all on loopback."""

import base64
import gzip
import json
import signal
import socket
import ssl
import stat

import pytest

from tests.rig.agenc import DONE, KEY, WIRES, sh, wait_until
from tests.rig.files import write
from tests.rig.gateway import AS_KEY, AS_PROXY, TOKEN, Gateway, Site
from tests.rig.model import Fault, Reply

CHAT = "/provider/chat/completions"


@pytest.fixture(scope="module")
def site():
    with Site() as serving:
        yield serving


@pytest.fixture(scope="module")
def secure_site(tmp_path_factory):
    with Site(tls=tmp_path_factory.mktemp("tls")) as serving:
        yield serving


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, site, secure_site):
    flags = ["--base-url", f"{site.url}/v1", "--allow-private", "--deny", "localhost/answers"]
    flags += ["--deny", "127.0.0.1/answers", "--deny", "denied.localhost"]
    with Gateway(tmp_path_factory.mktemp("gateway"), *flags, SSL_CERT_FILE=str(secure_site.certificate)) as running:
        yield running


@pytest.fixture(autouse=True)
def _nothing_seen_yet(site, secure_site):
    for each in site, secure_site:
        each.reset()


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"


def test_real_runs_in_every_wire_format_need_only_the_token(agenc, tmp_path):
    script = [sh("echo through"), DONE]
    model = agenc.serve([Reply("Cut short.", fault=Fault("drop")), *script * 3])
    with Gateway(tmp_path, "--base-url", f"{model.url}/v1") as gateway:
        for provider in WIRES.values():
            env = {f"{provider.upper().replace('-', '_')}_API_KEY": TOKEN}
            env |= {"HTTP_PROXY": gateway.proxy} if provider == "openai" else {}
            ran = agenc.run(model, "--base-url", f"{gateway.url}/provider", provider=provider, env=env)

            assert (ran.code, ran.result["finalMessage"]) == (0, "Done."), ran.err
            assert "through" in ran.shown[0]
        refused = gateway.fetch("GET", f"{model.url}/v1/models", AS_PROXY)
        code = gateway.stop(signal.SIGINT)

    assert {request.protocol for request in model.requests} == set(WIRES)
    assert all(KEY in str(each.headers) and TOKEN not in str(each.headers) for each in model.requests)
    assert [bool(call["error"]) for call in gateway.calls if call["kind"] == "model"] == [True] + [False] * 6
    assert (refused.status, gateway.calls[-1]["refused"]) == (403, "private_address")
    assert code == 0


def test_the_key_goes_to_the_provider_alone(gateway, site):
    gateway.fetch("POST", CHAT, AS_KEY | {"host": "elsewhere.localhost", "openai-project": "other"}, b"{}")
    gateway.fetch("POST", f"{site.url}/v1/chat/completions", AS_KEY | AS_PROXY, b"{}")

    called, proxied = site.seen
    assert (called.path, called.body) == ("/v1/chat/completions", b"{}")
    assert (called.headers["authorization"], called.headers["host"]) == (f"Bearer {KEY}", site.authority)
    assert "openai-project" not in called.headers
    assert KEY not in str(proxied.headers) and "proxy-authorization" not in proxied.headers


ECHO = f"bad key {KEY}.".encode()


@pytest.mark.parametrize(
    "pieces",
    [
        [b"HTTP/1.1 401 %s\r\nx-key: %s\r\ncontent-length: %d\r\n\r\n%s" % (ECHO, ECHO, len(ECHO), ECHO)],
        [CHUNKED, chunk(ECHO[:14]), chunk(ECHO[14:20]), chunk(ECHO[20:]), chunk(b"")],
        [b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\n", gzip.compress(ECHO, mtime=0)],
        [b"HTTP/1.0 200 OK\r\n\r\n", ECHO],
        [ECHO + b"\r\n\r\n"],
        [b"HTTP/1.1 200 OK\r\n%s: 1\r\ncontent-length: 0\r\n\r\n" % ECHO],
    ],
    ids=["whole", "split", "compressed", "until the close", "as the status line", "as a header's name"],
)
def test_a_key_that_the_provider_echoes_is_withheld(gateway, site, pieces):
    site.pieces = pieces

    with gateway.logging() as calls:
        reply = gateway.fetch("POST", f"{CHAT}?{TOKEN}", AS_KEY, b"{}")

    assert b"bad key [key withheld]." in reply.body
    assert KEY not in f"{reply.reason}{reply.headers}{reply.body}{calls}{gateway.said}"
    assert TOKEN not in str(calls)


def test_a_reply_that_cannot_be_searched_for_the_key_is_not_passed_on(gateway, site):
    site.pieces = [b"HTTP/1.1 200 OK\r\ncontent-encoding: unheard-of\r\n\r\n", ECHO]

    reply = gateway.fetch("POST", CHAT, AS_KEY, b"{}")

    assert reply.status == 502 and KEY.encode() not in reply.body


@pytest.mark.parametrize("route", ["model", "proxy"])
def test_a_reply_arrives_before_the_server_has_finished_it(gateway, site, route):
    site.pieces = [CHUNKED, chunk(b"data: first\n"), site.release, chunk(b"data: last\n"), chunk(b"")]
    target, headers = (CHAT, AS_KEY) if route == "model" else (site.url, AS_PROXY)

    with gateway.logging() as calls, gateway.connect() as connection:
        connection.request("POST", target, b"{}", headers)
        reply = connection.getresponse()
        assert reply.readline() == b"data: first\n"
        site.release.set()
        assert reply.read() == b"data: last\n"

    assert calls[0].items() >= {"kind": route, "status": 200, "bytes": 23, "refused": None, "error": None}.items()


def test_an_upload_is_forwarded_before_the_client_has_finished_it(gateway, site):
    with gateway.connect() as connection:
        connection.request("PUT", site.url, b"first", AS_PROXY | {"content-length": "9"})
        wait_until(lambda: site.seen)
        connection.send(b"last")

        assert connection.getresponse().read() == b"fine"
    assert site.seen[0].body == b"firstlast"


def test_https_is_opened_with_the_served_certificate_and_filtered_by_path(gateway, secure_site):
    paths, statuses = ["/open"] * 7 + ["/open/../Answers/1", "/open"], []

    with gateway.tunnel(secure_site, secure=True) as connection, gateway.logging() as calls:
        for path in paths:
            connection.request("GET", path)
            (reply := connection.getresponse()).read()
            statuses.append(reply.status)

    assert statuses == [call["status"] for call in calls] == [200] * 7 + [403, 200]
    assert [request.path for request in secure_site.seen] == ["/open"] * 8
    assert calls[0]["url"] == f"{secure_site.url}/open" and calls[7]["rule"] == "localhost/answers"
    assert "PRIVATE" not in gateway.certificate
    assert stat.S_IMODE((gateway.home / "gateway").stat().st_mode) == 0o700


def test_a_server_with_an_untrusted_certificate_gets_no_request(gateway, tmp_path):
    with Site(tls=tmp_path) as stranger, gateway.tunnel(stranger, secure=True) as connection:
        connection.request("GET", "/")
        reply = connection.getresponse()

        assert reply.status == 502 and "verify failed" in json.loads(reply.read())["error"]["message"]
    assert stranger.seen == []


@pytest.mark.parametrize(
    ("method", "target", "headers", "status", "reason"),
    [
        ("POST", CHAT, {"authorization": f"Bearer {KEY}"}, 401, "token"),
        ("POST", "/provider/files", AS_KEY, 403, "route"),
        ("GET", "http://127.0.0.1:{port}/", {}, 407, "token"),
        ("CONNECT", "127.0.0.1:{port}", {}, 407, "token"),
        ("CONNECT", "denied.localhost:{port}", AS_PROXY, 403, "deny_list"),
        ("POST", "http://LOCALHOST.:{port}/x/%2e%2e//%61nswers", AS_PROXY, 403, "deny_list"),
        ("GET", "http://127.0.0.1:{port}/", AS_PROXY | {"host": "denied.localhost"}, 403, "deny_list"),
        ("GET", "http://127.0.0.1:{port}/", AS_PROXY | {"host": "other.localhost"}, 403, "host_mismatch"),
        ("GET", "http://127.0.0.1:{port}/", AS_PROXY | {"upgrade": "websocket"}, 403, "not_http"),
    ],
)
def test_a_refusal_is_explained_and_logged_and_nothing_is_sent(gateway, site, method, target, headers, status, reason):
    with gateway.logging() as calls:
        reply = gateway.fetch(method, target.format(port=site.port), headers, b"{}" if method == "POST" else None)

    assert (reply.status, json.loads(reply.body)["error"]["type"]) == (status, reason)
    assert (calls[0]["status"], calls[0]["refused"], site.connections) == (status, reason, 0)
    assert ("proxy-authenticate" in reply.headers) == (status == 407)


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("greeting", [b"SSH-2.0-client\r\n", b"\x00\x1c\xab\xcd", b"PRI * HTTP/2.0\r\n\r\n"])
def test_a_tunnel_carries_nothing_but_http(gateway, site, greeting, secure):
    with gateway.tunnel(site, secure) as connection, gateway.logging() as calls:
        connection.connect()
        connection.sock.sendall(greeting)

        assert connection.sock.recv(100) == b""
    assert (calls[0]["refused"], site.connections) == ("not_http", 0)


def test_a_tls_name_that_is_not_the_tunnels_host_is_refused(gateway, secure_site):
    trust = ssl.create_default_context(cadata=gateway.certificate)

    with gateway.tunnel(secure_site) as connection:
        connection.connect()
        connection.sock = trust.wrap_socket(connection.sock, server_hostname="other.localhost")
        connection.request("GET", "/")

        assert (connection.getresponse().status, secure_site.connections) == (403, 0)


def test_a_made_up_token_is_printed_and_a_stop_logs_the_calls_in_progress(site, gateway, tmp_path):
    site.pieces = [CHUNKED, chunk(b"first\n"), site.release]
    flags = ["--base-url", site.url, "--log", tmp_path / "calls.jsonl"]

    with Gateway(tmp_path, *flags, AGENC_GATEWAY_TOKEN="", AGENC_HOME=str(gateway.home)) as second:
        token = second.said.partition("AGENC_GATEWAY_TOKEN=")[2].split()[0]
        assert second.certificate == gateway.certificate
        with second.connect() as connection:
            connection.request("POST", CHAT, b"{}", {"x-api-key": token})
            assert connection.getresponse().readline() == b"first\n"
            code = second.stop(signal.SIGTERM)

    last = json.loads((tmp_path / "calls.jsonl").read_text().splitlines()[-1])
    assert (code, last["kind"], last["error"], second.calls) == (0, "model", "The gateway was stopped.", [])
    assert second.url.startswith("http://127.0.0.1:") and f"--ak gateway={second.url} " in second.said
    assert TOKEN not in gateway.said


def test_a_log_that_cannot_be_written_stops_the_gateway(site, tmp_path):
    with Gateway(tmp_path, "--base-url", site.url, "--log", "/dev/full") as full, full.connect() as connection:
        connection.request("GET", "/ca.pem")
        code = full.process.wait(30)

    assert code == 1 and "its log cannot be written" in full.said


def test_a_port_in_use_is_reported_in_one_line(site, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        late = Gateway(tmp_path, "--base-url", site.url, "--port", taken.getsockname()[1])
        code = late.process.wait(60)

    assert code == 1 and late.said.count("\n") == 1
    assert "Address already in use. Choose another --host or --port." in late.said


def test_the_log_names_the_trial_that_gave_the_token(gateway, site, secure_site):
    def login(text):
        return {"proxy-authorization": "Basic " + base64.b64encode(text.encode()).decode()}

    with gateway.logging() as calls:
        gateway.fetch("GET", f"{site.url}/answers", login(f"fix-git__a1:{TOKEN}"))
        gateway.fetch("GET", site.url, login("fix-git__a1:wrong"))
        gateway.fetch("GET", f"{site.url}/answers", login(f"{TOKEN}:{TOKEN}"))
        with gateway.tunnel(secure_site, secure=True) as connection:
            connection.request("GET", "/answers", headers=login(f"another:{TOKEN}"))
            connection.getresponse().read()

    assert [call["trial"] for call in calls] == ["fix-git__a1", None, "[key withheld]", "trial"]


def test_the_configs_headers_go_to_the_provider_alone(tmp_path, site):
    table = f'[headers."{site.url}/v1"]\nX-Team = "platform"\nAuthorization = "Bearer ${{CORP_KEY}}"\n'
    write(tmp_path / "gateway-home", {"config.toml": table})
    with Gateway(tmp_path, "--base-url", f"{site.url}/v1", "--allow-private", CORP_KEY="made-up-corp") as gateway:
        for route in (CHAT, "/provider/v1/messages"):
            gateway.fetch("POST", route, AS_KEY | {"x-team": "other"}, b"{}")
        gateway.fetch("POST", f"{site.url}/v1/chat/completions", AS_PROXY, b"{}")

    sent = [[each.headers.get(name) for name in ("x-team", "authorization", "x-api-key")] for each in site.seen]
    assert sent == [["platform", "Bearer made-up-corp", None]] * 2 + [[None] * 3]
