"""Tokens: making, scoping and revoking them, and signing in with one."""

import gzip
import hashlib
import json
import shutil
import stat
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.cookies import SimpleCookie

import grpc
import pytest

import outfeed
from tests.support.harness import BIN, Server, cli, wait_until
from tests.support.secured import SecuredServer, environment
from tests.support.wire import rows


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with SecuredServer(tmp_path_factory.mktemp("secured")) as server:
        yield server


def token_command(server, token, *words, status=0):
    return cli(server, "token", *words, status=status, env=environment(token))


def refusal(call):
    with pytest.raises(grpc.RpcError) as raised:
        call()
    return raised.value.code().name, raised.value.details()


@pytest.mark.parametrize("flag", ["--grpc", "--http"])
@pytest.mark.parametrize("host", ["0.0.0.0", "[::]"])
def test_listening_beyond_loopback_without_tokens_is_refused(tmp_path, flag, host):
    options = {"--grpc": "127.0.0.1:0", "--http": "127.0.0.1:0", flag: f"{host}:0"}
    # The port file cannot be written, so even a server that failed to refuse would not stay up.
    words = ["--data", tmp_path, "--port-file", tmp_path / "no" / "ports", *(w for o in options.items() for w in o)]
    result = subprocess.run([BIN / "outfeed-server", *words], capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    for part in (f"refusing to listen on {host}:0", "--secure", f"{tmp_path}/admin-token", "--insecure"):
        assert part in result.stderr


def in_own_network(script, folder):
    """Runs a shell script where the only interface is a loopback that also has the address 192.0.2.7."""
    if subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine allows no network namespaces")
    (folder / "network.py").write_text(
        textwrap.dedent("""
            import fcntl, socket, struct
            with socket.socket() as s:
                fcntl.ioctl(s, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
                address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("192.0.2.7"))
                fcntl.ioctl(s, 0x8916, address)  # SIOCSIFADDR
        """)
    )
    (folder / "train.py").write_text(
        'import outfeed\nrun = outfeed.Run("speech/remote")\nrun.log({"loss": 0.5})\nassert run.close(timeout=60)\n'
    )
    prelude = f"""
        set -e; trap 'kill $!; wait' EXIT; python() {{ {sys.executable} "$@"; }}; python network.py
        started() {{ until [ -e ports ]; do kill -0 $!; sleep 0.05; done; }}
    """
    variables = {name: value for name, value in environment().items() if not name.lower().endswith("_proxy")}
    command = ["unshare", "-rn", "bash", "-c", prelude + script]
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    return result


def test_three_commands_lead_from_nothing_to_a_remote_job_on_a_secured_server(tmp_path):
    script = """
        outfeed-server --secure --grpc 0.0.0.0:7411 --http 0.0.0.0:7412 --port-file ports & started
        TOKEN=$(OUTFEED_TOKEN=$(cat outfeed-data/admin-token) outfeed token create job --role write --project speech)
        OUTFEED_SERVER=192.0.2.7:7411 OUTFEED_TOKEN=$TOKEN python train.py

        export OUTFEED_TOKEN=$TOKEN OUTFEED_TLS_CA=outfeed-data/ca.pem
        outfeed --server 192.0.2.7:7411 --json average speech/remote
    """
    assert "0.5" in in_own_network(script, tmp_path).stdout


def test_insecure_listens_beyond_loopback_with_a_warning(tmp_path):
    script = """
        outfeed-server --insecure --grpc 0.0.0.0:7411 --port-file ports & started
        outfeed --server 192.0.2.7:7411 runs
    """
    assert "anyone who can reach this server" in in_own_network(script, tmp_path).stderr


def test_the_command_creates_lists_and_revokes(secured):
    words = ["create", "ada@lab", "--role", "write", "--project", "b", "--project", "a", "--expires", "90d"]
    token = token_command(secured, secured.admin, *words).stdout.strip()
    secured.api(token, "Log", run="a/run", values={"loss": 1})
    [listed] = [
        t for t in json.loads(token_command(secured, secured.admin, "list", "--json").stdout) if "@" in t["name"]
    ]
    assert (listed["role"], listed["projects"], listed["creator"]) == ("write", ["a", "b"], "admin")
    assert listed["expire_time_ms"] - listed["created_time_ms"] == 90 * 86_400_000
    assert "already named" in token_command(secured, secured.admin, *words, status=1).stderr
    assert "needs the admin role" in token_command(secured, token, "list", status=1).stderr
    token_command(secured, secured.admin, "revoke", "ada@lab")
    assert "revoked" in cli(secured, "runs", status=1, env=environment(token)).stderr
    assert 'created "ada@lab"' in secured.log.read_text()


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["create", "x"], 2, "--role is required"),
        (["create", "--role", "read"], 2, "NAME is required"),
        (["create", "x", "--role", "read", "--expires", "0"], 2, "90d"),
        (["create", "two words", "--role", "read"], 1, "ASCII letters"),
        (["create", "x", "--role", "read", "--project", "a/b"], 1, "precedes the slash"),
        (["create", "x", "--role", "read", "--project", ""], 1, "is no project"),
        (["revoke", "nobody"], 1, "no token named"),
        (["revoke", "admin"], 1, "create another first"),
    ],
)
def test_the_commands_mistakes_are_named(secured, words, status, cause):
    assert cause in token_command(secured, secured.admin, *words, status=status).stderr


def test_a_server_without_tokens_says_how_to_get_them(server):
    assert "--secure" in token_command(server, None, "create", "x", "--role", "read", status=1).stderr


def test_only_hashes_are_stored_and_a_secured_store_stays_so(tmp_path):
    with SecuredServer(tmp_path) as server:
        admin, token = server.admin, server.token("read")
        server.kill()
        stored = b"".join(file.read_bytes() for file in (server.data / "store").iterdir() if file.is_file())
        for secret in (admin.partition(".")[0], token.partition(".")[0]):
            assert hashlib.sha256(secret.encode()).digest() in stored
            assert secret[8:].encode() not in stored + server.log.read_bytes()
        assert stat.S_IMODE((server.data / "admin-token").stat().st_mode) == 0o600
        assert stat.S_IMODE((server.data / "store").stat().st_mode) == 0o700

        (server.data / "admin-token").unlink()
        server.arguments = ["--insecure"]
        server.start().api(None, "ListRuns", status=401)
        server.api(admin, "ListRuns")
        assert not (server.data / "admin-token").exists()

        server.arguments = ["--secure", "--reset-admin-token"]
        server.restart().api(admin, "ListRuns", status=401)
        server.api(server.admin, "ListTokens")
        server.api(token, "ListRuns")


def test_runs_from_before_the_tokens_are_kept_behind_them(tmp_path):
    with Server(tmp_path) as server, outfeed.Run("old/run", server=server.address) as run:
        run.log({"loss": 3})
    with SecuredServer(tmp_path) as server:
        assert outfeed.Client(server.address, token=server.admin).average("old/run") == {"loss": 3}


def test_a_projects_admin_reaches_only_its_own_tokens_and_cannot_outlast_itself(secured):
    lead = secured.token("admin", "p", "q", name="lead", lifetime_ms=3_600_000)
    secured.token("read", "p", "r", name="wider")
    for projects in ([], ["r"], ["p", "r"]):
        secured.api(lead, "CreateToken", status=403, name="x", role="ACCESS_ROLE_READ", projects=projects)
    secured.api(lead, "CreateToken", name="member", role="ACCESS_ROLE_WRITE", projects=["q"])
    own, member = secured.api(lead, "ListTokens")["tokens"]
    assert (own["name"], member["name"], member["expireTimeMs"]) == ("lead", "member", own["expireTimeMs"])
    for name in ("wider", "admin"):
        secured.api(lead, "RevokeToken", status=404, name=name)
    secured.api(lead, "RevokeToken", name="member")


def test_deleted_runs_are_listed_and_brought_back_only_within_the_tokens_projects(secured):
    for run in ("ours/run", "theirs/run"):
        secured.api(secured.admin, "Log", run=run, values={"loss": 1})
        theirs = secured.api(secured.admin, "DeleteRun", run=run)["deleted"]
    token = secured.token("admin", "ours")
    assert [run["name"] for run in secured.api(token, "ListDeletedRuns")["runs"]] == ["ours/run"]
    for method in ("UndeleteRun", "PurgeRun"):
        secured.api(token, method, status=404, run="ours/run", id=theirs["id"])
    secured.api(token, "UndeleteRun", status=403, run="ours/run", new_name="theirs/gift")
    assert secured.api(token, "UndeleteRun", run="ours/run") == {"run": "ours/run"}


def test_revoking_a_token_takes_those_that_it_made_unless_they_are_kept(secured):
    maker = secured.token("admin", "m", name="maker")
    made = {
        name: secured.api(maker, "CreateToken", name=name, role="ACCESS_ROLE_READ", projects=["m"])["secret"]
        for name in ("goes", "stays")
    }
    words = ["revoke", "maker", "--keep"]
    assert "nothing was revoked" in token_command(secured, secured.admin, *words, "stay", status=1).stderr
    assert "that it made: goes\n" in token_command(secured, secured.admin, *words, "stays").stdout
    secured.api(made["goes"], "ListRuns", status=401)
    secured.api(made["stays"], "ListRuns")


@pytest.mark.parametrize("place", ["the same folder", "a new folder"])
def test_a_restore_brings_no_revoked_token_back(tmp_path, place):
    with SecuredServer(tmp_path) as server:
        admin, revoked, valid = server.admin, server.token("read", name="leaked"), server.token("read")
        server.api(admin, "Log", run="p/run", values={"loss": 1})
        cli(server, "backup", tmp_path / "backup", env=environment(admin))
        server.api(admin, "RevokeToken", name="leaked")
        server.kill()
        shutil.rmtree(server.data / "store" if place == "the same folder" else server.data)
        command = [BIN / "outfeed-server", "restore", tmp_path / "backup", "--data", server.data]
        assert "leaked" in subprocess.check_output(command, text=True)

        server.start().api(revoked, "ListRuns", status=401)
        server.api(valid, "ListRuns", status=200 if place == "the same folder" else 401)
        assert (server.admin == admin) == (place == "the same folder")
        assert len(server.api(server.admin, "ListRuns")["runs"]) == 1


def test_listings_and_their_page_tokens_show_only_the_tokens_projects(secured):
    for project in ("l", "l-a", "l-hidden", "l0", "lz"):
        for n in range(3):
            secured.api(secured.admin, "Log", run=f"{project}/{n}", values={"loss": 1})
    token = secured.token("read", "l", "l-a", "lz")
    for size in (1, 2, 3, 100):
        names, page = [], {"nextPageToken": ""}
        while not names or page["nextPageToken"]:
            page = secured.api(token, "ListRuns", page_size=size, page_token=page["nextPageToken"])
            names += [run["name"] for run in page["runs"]]
            assert page["nextPageToken"] in ("", *names)
        assert names == [f"{project}/{n}" for project in ("l-a", "l", "lz") for n in range(3)]
    assert secured.api(token, "ListRuns", name_pattern="*hidden*", page_size=1)["nextPageToken"] == "l-a/0"
    secured.api(token, "GetCharts", status=403, runs=["l/0", "l0/0"], names=["loss"])


def test_a_rename_needs_both_projects(secured):
    token = secured.token("write", "from")
    for run in ("from/run", "to/theirs"):
        secured.api(secured.admin, "Log", run=run, values={"loss": 1})
    secured.api(token, "RenameRun", status=403, run="from/run", new_name="to/run")
    secured.api(token, "RenameRun", status=403, run="to/theirs", new_name="from/mine")
    secured.api(secured.token("write", "from", "to"), "RenameRun", run="from/run", new_name="to/run")
    secured.api(token, "GetRun", status=403, run="to/run")
    secured.api(token, "GetRun", status=404, run="from/run")


def test_a_hello_cannot_lead_to_a_run_of_another_project(secured):
    """Neither by the run's id, nor by a name that the run once had, nor by a stream that was open when it moved."""
    with secured.wire(secured.token("write", "mine")) as wire:
        stream = wire.ingest("mine/run", id="early", start_time_us=1)
        secured.api(secured.admin, "RenameRun", run="mine/run", new_name="secret/run")
        refusals = [refusal(lambda: list(stream.responses))]
        batch = rows(1, (0, {"loss": 1}))
        for hello in [
            {"writer": {"id": "w", "run": "mine/new"}, "run_id": stream.greeting.run_id},
            {"writer": {"id": "w", "run": "mine/run", "start_time_us": 1}},
        ]:
            late = wire.ingest()
            late.send(hello=hello)
            refusals += [refusal(late.finish), refusal(partial(wire.call, "Write", hello=hello, batches=[batch]))]
    assert {code for code, _ in refusals} == {"PERMISSION_DENIED"}
    assert "secret" not in str(refusals)
    assert secured.api(secured.admin, "ListSeries", run="secret/run")["series"] == []
    assert secured.api(secured.admin, "GetRun", run="secret/run")["run"]["attemptCount"] == 1


def test_revoking_ends_an_idle_stream_and_a_waiting_tail_but_no_other(secured):
    doomed, other = secured.token("write", "r", name="doomed"), secured.token("write", "r")
    with secured.wire(doomed) as wire, secured.wire(other) as other_wire, ThreadPoolExecutor() as threads:
        stream, neighbour = wire.ingest("r/run", id="a"), other_wire.ingest("r/run", id="b", rank=1)
        cursor = wire.call("Tail", run="r/run").cursor
        tail = threads.submit(refusal, lambda: wire.call("Tail", run="r/run", cursor=cursor, wait_ms=30_000))
        wait_until(lambda: secured.request("GET", "/healthz").status == 200 and tail.running(), "the tail")
        secured.api(secured.admin, "RevokeToken", name="doomed")
        assert refusal(lambda: next(stream.responses)) == ("UNAUTHENTICATED", "the token is unknown, or was revoked")
        neighbour.send(batch=rows(1, (0, {"loss": 1})))
        neighbour.wait_for(1)
        assert tail.result()[0] == "UNAUTHENTICATED"


def test_a_job_whose_token_is_revoked_goes_on_and_sync_delivers_the_rest(secured, caplog, capfd):
    token = secured.token("write", "job", name="job")
    with outfeed.Run("job/run", server=secured.address, token=token) as run:
        run.log({"loss": 1})
        assert run.flush(timeout=60)
        secured.api(secured.admin, "RevokeToken", name="job")
        run.log({"loss": 2})
        assert not run.close(timeout=60)
    assert "outfeed sync" in caplog.text + capfd.readouterr().err
    assert "refused the token" in cli(None, "sync", status=1, env=environment(token)).stderr
    cli(None, "sync", env=environment(secured.token("write", "job")))
    assert list(outfeed.Client(secured.address, token=secured.admin).history("job/run", "loss").values) == [1, 2]


def test_a_browser_signs_in_and_out(secured):
    def session(verb="GET", body=None, **headers):
        return secured.request(verb, "/api/session", body, **headers)

    assert (session().json()["required"], session().json()["signedIn"]) == (True, False)
    wrong = session("POST", '{"token": "outfeed_guess"}')
    assert (wrong.status, wrong.headers["Set-Cookie"]) == (401, None)

    token = secured.token("read", "web", name="browser")
    signed = session("POST", json.dumps({"token": f" {token}\n"}))
    [morsel] = SimpleCookie(signed.headers["Set-Cookie"]).values()
    assert (morsel["httponly"], morsel["secure"], morsel["samesite"]) == (True, True, "Strict")
    cookie = f"other=1; {morsel.key}={morsel.value}"
    port = int(secured.address.rpartition(":")[2])
    expected = {"required": True, "signedIn": True, "name": "browser", "role": "read", "projects": ["web"]}
    described = signed.json()
    key = described["key"]
    both = {"Cookie": cookie, "Outfeed-Session-Key": key}
    assert described == {**expected, "canWrite": False, "grpcPort": port, "key": key}
    assert session(**both).json() == {**described, "key": ""}
    assert secured.request("POST", "/api/v1/ListRuns", **both).json()["runs"] == []
    assert secured.request("POST", "/api/v1/ListRuns", **both, Origin="https://127.0.0.1:1").status == 403

    # Another port of the host gets the cookie, and a script of the page can read the key.
    for half in (morsel.value, key):
        assert token[8:24].encode() not in bytes.fromhex(half)
        assert secured.request("POST", "/api/v1/ListRuns", token=half).status == 401
        for guess in ("", "0" * len(half), half):
            headers = {"Cookie": f"{morsel.key}={half}", "Outfeed-Session-Key": guess}
            assert secured.request("POST", "/api/v1/ListRuns", **headers).status == 401

    assert SimpleCookie(session("DELETE", **both).headers["Set-Cookie"])[morsel.key]["max-age"] == "0"
    secured.api(secured.admin, "RevokeToken", name="browser")
    assert secured.request("POST", "/api/v1/ListRuns", **both).status == 401


def test_the_page_is_served_with_its_policy_and_revalidated(secured):
    page = secured.request("GET", "/")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert secured.request("GET", "/", **{"If-None-Match": page.headers["ETag"]}).status == 304
    assert gzip.decompress(secured.request("GET", "/", **{"Accept-Encoding": "gzip"}).body) == page.body
