import pytest

from detector.errors import TurfwatchError
from turfwatch.settings.kafka import KafkaSettings


def test_brokers_are_read_as_other_tools_spell_them():
    cluster = KafkaSettings.load({"broker": "kafka://a:9092, PLAINTEXT://b.example:9093,[::1]:9094"}).cluster()
    assert cluster.brokers == ("a:9092", "b.example:9093", "[::1]:9094")


def test_the_password_comes_from_the_environment_and_is_never_shown(monkeypatch):
    monkeypatch.setenv("TURFWATCH_SASL_PASSWORD", "sesame")
    settings = KafkaSettings.load({"broker": "a:1", "sasl": "scram-sha-512", "sasl_username": "me", "tls": True})
    client = settings.cluster().client()
    assert (client["security_protocol"], client["sasl_plain_password"]) == ("SASL_SSL", "sesame")
    assert "sesame" not in repr(settings) + repr(settings.cluster()) + str(settings.model_dump())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"broker": "a:99999"}, "HOST:PORT"),
        ({"prefix": "two words"}, "--prefix"),
        ({"partitions": "0"}, "--partitions"),
        ({"sasl": "PLAIN", "sasl_username": "me"}, "TURFWATCH_SASL_PASSWORD"),
        ({"tls_key": __file__}, "--tls-cert"),
        ({"tls_ca": __file__}, "not the PEM"),
    ],
)
def test_a_wrong_setting_is_named(given, message):
    with pytest.raises(TurfwatchError, match=message):
        KafkaSettings.load({"broker": "a:1"} | given).cluster()
