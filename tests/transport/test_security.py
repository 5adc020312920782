"""Tokens and TLS, on both ports."""

import codecs
import dataclasses
import re
from datetime import datetime

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed448
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import bridge
from bridge import errors
from bridge.transport.grpc.library import grpc
from tests.support.counting import Counter, Wide
from tests.support.running import Threads, envbridge, sim

LANES = ["grpc", "tcp"]


@pytest.fixture
def tls(tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1", "trainer.test")
    files = [tmp_path / name for name in ("certificate.pem", "key.pem", "ca.pem")]
    for blob, path in zip((issued.cert_chain_pems[0], issued.private_key_pem, authority.cert_pem), files, strict=True):
        blob.write_to_path(path)
    return bridge.Tls(*files)


@pytest.mark.parametrize("addresses", [{"address": "0.0.0.0:0"}, {"address": "127.0.0.1:0", "tcp_address": "[::]:0"}])
@pytest.mark.parametrize("token", [None, " "])
def test_listening_beyond_loopback_needs_a_token(addresses, token):
    with pytest.raises(errors.UsageError, match=r"needs a token.*insecure=True"):
        bridge.Server(**addresses, token=token)


@pytest.mark.parametrize("lane", LANES)
def test_only_the_right_token_gets_in(lane):
    with bridge.Server("127.0.0.1:0", token="open sesame") as server:
        for token in (None, "open", "open sesame!"):
            with pytest.raises(errors.RefusedError, match="token is missing or wrong"):
                Threads(server).serve(Counter(), lane, token=token)
        assert not server.pool.connections
        Threads(server).serve(Counter(), lane, token="open sesame\n")
        assert bridge.GymEnv(server).reset()[0].tolist() == [0, 1, 0]


def test_an_env_that_launches_lets_nothing_else_in():
    with bridge.GymEnv(launch=sim("demo:corridor")) as env, pytest.raises(errors.RefusedError):
        Threads(env.fleet.server).serve(Counter())


@pytest.mark.parametrize("lane", [*LANES, "shm"])
def test_tls_carries_large_frames(tls, lane):
    with bridge.Server("127.0.0.1:0", tls=tls, token="secret") as server:
        Threads(server).serve(Wide(300_000), lane, tls=tls.ca, tls_name="trainer.test", token="secret")
        env = bridge.GymEnv(server)
        observation, _ = env.reset()
        for step in range(3):
            observation, reward, *_ = env.step(observation)
            assert (observation.min(), observation.max(), reward) == (step + 1, step + 1, 10 + 300_000 * step)


def test_launched_simulators_are_given_the_token_and_what_to_trust(tmp_path):
    path = tmp_path / "signed-for-a-public-host.pem"
    trustme.CA().issue_cert("trainer.test").private_key_and_cert_chain_pem.write_to_path(path)
    with bridge.Server("127.0.0.1:0", tls=bridge.Tls(path, path), token="secret") as server:
        for lane in LANES:
            server.launch(sim("demo:corridor", transport=lane))
        assert bridge.VectorEnv(server).reset()[0].tolist() == [[0], [0]]


@pytest.mark.parametrize("lane", LANES)
def test_a_client_refuses_a_certificate_that_it_does_not_trust(tls, tmp_path, lane):
    stranger = tmp_path / "stranger.pem"
    trustme.CA().cert_pem.write_to_path(stranger)
    with bridge.Server("127.0.0.1:0", tls=tls) as server:
        for trust in ({"tls": stranger}, {"tls": tls.ca, "tls_name": "other.test"}):
            with pytest.raises(errors.RefusedError, match="is not trusted"):
                Threads(server).serve(Counter(), lane, **trust)
        with pytest.raises((errors.ConnectTimeoutError, errors.RefusedError)):
            Threads(server).serve(Counter(), lane, connect_timeout=0)
        assert not server.pool.connections


@pytest.mark.parametrize(
    ("name", "has_intermediate"), [("trainer.test", False), ("*.lab.test", True), ("10.0.0.7", False)]
)
def test_launched_simulators_need_only_the_certificate_whoever_signed_it(tmp_path, name, has_intermediate):
    authority = trustme.CA().create_child_ca() if has_intermediate else trustme.CA()
    pem = authority.issue_cert(name).private_key_and_cert_chain_pem.bytes()
    path = tmp_path / "as-notepad-saves-it.pem"
    path.write_bytes(codecs.BOM_UTF8 + pem.replace(b"\n", b"\r\n"))
    tls = bridge.Tls(path, path)
    trust = tls.launched_trust()
    with bridge.Server("127.0.0.1:0", tls=tls) as server:
        for lane in LANES:
            Threads(server).serve(Counter(), lane, tls=trust.ca, tls_name=trust.name)
        assert server.stats().simulators == len(LANES)


def test_the_commands_pass_on_what_launched_simulators_trust(tls):
    identity = ["--tls-cert", tls.certificate, "--tls-key", tls.key]
    result = envbridge("check", "--launch", "unused", *identity, "--tls-ca", tls.ca, "--tls-name", "other.test")
    assert result.returncode == 2
    assert re.search(r"ca\.pem.*other\.test", result.stderr, re.DOTALL), result.stderr


def test_trust_that_launched_simulators_could_not_use_is_refused_before_they_start(tls, tmp_path):
    stranger = tmp_path / "stranger.pem"
    trustme.CA().cert_pem.write_to_path(stranger)
    for mistake, problem in [
        ({"ca": stranger}, r"trust .*stranger\.pem would refuse .*certificate\.pem"),
        ({"name": "other.test"}, "not valid for 'other.test'"),
        ({"ca": tls.key}, r"cannot read the TLS certificates in .*key\.pem"),
    ]:
        with pytest.raises(errors.UsageError, match=problem):
            dataclasses.replace(tls, **mistake).launched_trust()


def test_a_key_that_only_grpc_cannot_use_is_named(tmp_path):
    key = ed448.Ed448PrivateKey.generate()
    name = x509.Name.from_rfc4514_string("CN=trainer.test")
    validity = (datetime(2020, 1, 1), datetime(2120, 1, 1))
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *validity).sign(key, None)
    path = tmp_path / "edwards.pem"
    key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(certificate.public_bytes(Encoding.PEM) + key_pem)
    with pytest.raises(errors.UsageError, match=r"edwards\.pem: gRPC does not accept"):
        bridge.Server("127.0.0.1:0", tls=bridge.Tls(path, path))


def test_a_key_that_cannot_be_used_is_named(tls):
    with pytest.raises(errors.UsageError, match=r"with the key .*ca\.pem"):
        bridge.Server("127.0.0.1:0", tls=bridge.Tls(tls.certificate, tls.ca))


def test_health_and_reflection_answer_standard_tools(server):
    from grpc_health.v1 import health_pb2, health_pb2_grpc
    from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

    service = "envbridge.v1.BridgeService"
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
        questions = [{"list_services": ""}, {"file_containing_symbol": service}]
        requests = (reflection_pb2.ServerReflectionRequest(**question) for question in questions)
        listed, described = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(requests)
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    assert service in [one.name for one in listed.list_services_response.service]
    assert b"AgentsAdded" in described.file_descriptor_response.file_descriptor_proto[0]
