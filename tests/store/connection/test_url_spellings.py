import pytest

from gisila import FormatException
from gisila.store.connection.endpoint import parse_url


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("ssl_cert_reqs=CERT_NONE", "ssl_cert_reqs=none"),
        ("ssl_cert_reqs=CERT_REQUIRED", "ssl_cert_reqs=required"),
        ("ssl_cert_reqs=CERT_OPTIONAL", "ssl_cert_reqs=required"),
        ("ssl_cert_reqs=None", "ssl_cert_reqs=none"),
        ("ssl_check_hostname=False", "ssl_check_hostname=false"),
        ("ssl_check_hostname=0", "ssl_check_hostname=false"),
        ("ssl_check_hostname=True", "ssl_check_hostname=true"),
    ],
)
def test_the_spellings_of_celery_and_redis_py_are_accepted(written, meant):
    assert parse_url(f"rediss://host?{written}") == parse_url(f"rediss://host?{meant}")


@pytest.mark.parametrize("option", ["ssl_cert_reqs=", "ssl_cert_reqs=CERT_NON", "ssl_check_hostname=flase"])
def test_a_typo_never_turns_verification_off(option):
    with pytest.raises(FormatException, match=r"required or none|true or false"):
        parse_url(f"rediss://host?{option}")
