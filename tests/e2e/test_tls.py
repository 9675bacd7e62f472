"""TLS and mutual TLS, on both ports and in every client."""

import http.client
import shutil
import ssl
import subprocess

import pytest

import outfeed
from tests.support.cpp_jobs import CppJob
from tests.support.harness import BIN, Server, cli, wait_until
from tests.support.secured import Authority, SecuredServer, environment


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with SecuredServer(tmp_path_factory.mktemp("tls"), "--tls-name", "runs.example") as server:
        yield server


@pytest.fixture
def use(monkeypatch):
    """Sets the OUTFEED_TLS_ variables, for this process and the ones that it starts."""

    def set_variables(**files):
        for name in ("ca", "cert", "key"):
            monkeypatch.setenv(f"OUTFEED_TLS_{name.upper()}", str(files.get(name, "")))

    return set_variables


def both_refusals(server, token):
    """What the command and the Python client say when they cannot get in."""
    with pytest.raises(outfeed.Error) as raised:
        outfeed.Client(server.address, token=token).runs()
    return cli(server, "runs", status=1, env=environment(token)).stderr, str(raised.value)


def https_status(server, authority, client=None):
    """None if the handshake fails."""
    context = ssl.create_default_context(cafile=authority)
    if client:
        context.load_cert_chain(*client)
    connection = http.client.HTTPSConnection(server.http, timeout=60, context=context)
    try:
        connection.request("GET", "/healthz")
        return connection.getresponse().status
    except (ssl.SSLError, ConnectionError):
        return None
    finally:
        connection.close()


def log_from_both_clients(server, token):
    with outfeed.Run("tls/python", server=server.address, token=token) as run:
        run.log({"loss": 1})
        assert run.close(timeout=60)
    with CppJob(server.address, "tls/cpp", variables={"OUTFEED_TOKEN": token}) as job:
        job.log({"loss": 2})
        assert job.close() == "OK"
    client = outfeed.Client(server.address, token=token)
    assert (client.average("tls/python"), client.average("tls/cpp")) == ({"loss": 1}, {"loss": 2})
    assert "tls/cpp" in cli(server, "runs", env=environment(token)).stdout


def test_a_token_is_all_that_a_client_needs(secured):
    log_from_both_clients(secured, secured.token("write", "tls"))


def test_a_wrong_token_is_a_permission_error(secured):
    with pytest.raises(outfeed.PermissionDeniedError, match="token"):
        outfeed.Client(secured.address, token=secured.admin.replace("_", "_0", 1)).runs()


def test_the_servers_own_certificate_has_its_names(secured):
    for address in (secured.address, secured.http):
        for name, verdict in (("runs.example", 0), ("localhost", 0), ("other.example", 1)):
            command = ["openssl", "s_client", "-connect", address, "-alpn", "h2,http/1.1", "-verify_return_error"]
            checks = ["-CAfile", secured.authority, "-verify_hostname", name, "-x509_strict"]
            assert subprocess.run([*command, *checks], input=b"", capture_output=True).returncode == verdict


def test_each_way_of_getting_tls_wrong_is_named(secured, server, tmp_path, use):
    with SecuredServer(tmp_path / "other") as other:
        foreign = other.admin
    secret = secured.admin.partition(".")[0]
    for target, token, files, cause in [
        (secured, None, {}, "if it uses TLS, set OUTFEED_TOKEN"),
        (secured, foreign, {}, "OUTFEED_TOKEN or OUTFEED_TLS_CA is for it"),
        (secured, secret, {"ca": "system"}, "OUTFEED_TOKEN or OUTFEED_TLS_CA is for it"),
        (server, secured.admin, {}, "check that it uses TLS"),
        (secured, secured.admin[:-40], {}, "cut short"),
        (secured, None, {"ca": secured.authority}, "wants a token"),
        (secured, secret, {"ca": tmp_path / "absent"}, "cannot be read"),
        (secured, secret, {"ca": secured.log}, "holds no CERTIFICATE"),
        (secured, secret, {"cert": secured.authority}, "set both"),
    ]:
        use(**files)
        for message in both_refusals(target, token):
            assert cause in message
            assert secret not in message


def test_a_job_with_a_damaged_token_says_so_at_once_and_keeps_its_spool(secured):
    with CppJob(secured.address, "tls/damaged", variables={"OUTFEED_TOKEN": secured.admin[:-40]}) as job:
        job.log({"loss": 2})
        assert job.close().startswith("UNAUTHENTICATED")
        assert "cut short" in job.warnings[0]
    cli(None, "sync", env=environment(secured.admin))
    assert outfeed.Client(secured.address, token=secured.admin).average("tls/damaged") == {"loss": 2}


def test_mutual_tls_lets_in_only_clients_of_the_authority(tmp_path, use):
    ours, theirs = Authority(tmp_path, "ours"), Authority(tmp_path, "theirs")
    (certificate, key), client, stranger = ours.issue("server"), ours.issue("client"), theirs.issue("stranger")
    flags = ["--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", ours.certificate]
    with SecuredServer(tmp_path / "server", *flags) as server:
        assert "." not in server.admin
        assert [https_status(server, ours.certificate, c) for c in (client, stranger, None)] == [200, None, None]
        for files in ({}, {"cert": stranger[0], "key": stranger[1]}):
            use(ca=ours.certificate, **files)
            assert all("OUTFEED_TLS_CERT" in message for message in both_refusals(server, server.admin))

        use(ca=ours.certificate, cert=client[0], key=client[1])
        assert all("wants a token" in message for message in both_refusals(server, None))
        log_from_both_clients(server, server.admin)

        server.stop()
        with outfeed.Run("tls/offline", server=server.address, token=server.admin) as run:
            run.log({"loss": 3})
            assert not run.close(timeout=0.1)
        server.start()
        cli(None, "sync", env=environment(server.admin))
        assert outfeed.Client(server.address, token=server.admin).average("tls/offline") == {"loss": 3}


def test_changed_certificates_are_taken_up_and_bad_ones_are_not(tmp_path, use):
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    old_client, new_client, renewed = old.issue("old-client"), new.issue("new-client"), new.issue("renewed")
    certificate, key = old.issue("server")
    clients = shutil.copy(old.certificate, tmp_path / "clients.pem")
    with Server(tmp_path / "server", "--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", clients) as server:
        use(ca=old.certificate, cert=old_client[0], key=old_client[1])
        connected = outfeed.Client(server.address)
        connected.runs()

        shutil.copy(renewed[0], certificate)
        wait_until(lambda: "does not belong" in server.log.read_text(), "the mismatch to be logged")
        assert https_status(server, old.certificate, old_client) == 200
        cli(server, "runs")

        shutil.copy(renewed[1], key)
        shutil.copy(new.certificate, clients)
        wait_until(lambda: https_status(server, new.certificate, new_client) == 200, "the reload")
        assert https_status(server, new.certificate, old_client) is None
        use(ca=new.certificate, cert=old_client[0], key=old_client[1])
        cli(server, "runs", status=1)
        use(ca=new.certificate, cert=new_client[0], key=new_client[1])
        cli(server, "runs")
        assert connected.runs() == []


def test_no_tls_keeps_the_tokens(tmp_path):
    with SecuredServer(tmp_path, "--no-tls") as server:
        cli(server, "runs", env=environment(server.admin))
        assert all("wants a token" in message for message in both_refusals(server, None))


def test_bad_tls_flags_are_named(tmp_path):
    authority = Authority(tmp_path, "authority")
    (certificate, key), (_, other_key) = authority.issue("a"), authority.issue("b")
    for words, status, cause in [
        (["--tls-cert", certificate], 2, "requires --tls-key"),
        (["--secure", "--insecure"], 2, "excludes"),
        (["--secure", "--tls-client-ca", ""], 2, "empty"),
        (["--tls-cert", key, "--tls-key", key], 1, f"{key}: it holds no certificate"),
        (["--tls-cert", certificate, "--tls-key", other_key], 1, "does not belong"),
        (["--tls-client-ca", authority.certificate], 1, "need TLS"),
        (["--secure", "--tls-name", "a,DNS:b"], 1, "no host name"),
    ]:
        command = [
            BIN / "outfeed-server",
            "--data",
            tmp_path / "data",
            "--grpc",
            "127.0.0.1:0",
            "--http",
            "127.0.0.1:0",
        ]
        result = subprocess.run([*command, *words], capture_output=True, text=True, timeout=60)
        assert (result.returncode, cause in result.stderr) == (status, True), result.stderr
