import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.store.s3 import CREDENTIALS
from tradeoff.errors import InputError, StoreError
from tradeoff.specs import digest_of
from tradeoff.store.credentials import redact
from tradeoff.store.files import Files
from tradeoff.store.store import FORMAT_FILE, Store


@pytest.mark.slow
def test_files_can_be_written_listed_and_deleted(either):
    files = either.files
    for name in ("a/b/one", "a/two.gz"):
        files.write(name, name.encode())
    assert files.names("a") == ["b", "two.gz"]
    assert files.names("a", recursive=True) == ["b/one", "two.gz"]
    assert (files.read("a/two.gz"), files.size("a/b/one")) == (b"a/two.gz", 7)
    assert Files(files.uri("a")).read("b/one") == b"a/b/one"
    files.delete("a/two.gz")
    files.delete("a/two.gz")
    files.delete_folder("a/b")
    assert files.names("a", recursive=True) == files.names("absent") == []
    assert files.size("a/two.gz") is None
    with pytest.raises(FileNotFoundError):
        files.read("a/two.gz")


def test_a_small_write_is_one_request_and_a_large_read_two(on_s3, s3):
    before = s3.requests
    on_s3.files.write("checkpoint", bytes(2**22))
    assert s3.requests == before + 1
    assert on_s3.files.read("checkpoint") == bytes(2**22)
    assert s3.requests == before + 3


def test_a_missing_bucket_is_bad_input(s3):
    with pytest.raises(InputError, match=r"Cannot write s3://absent/store/format\.json"):
        Store(s3("absent/store")).create()


def test_opening_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="There is no store"):
        Store(tmp_path / "new").require()
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [(b'{"format": 2}', "has format 2.*Upgrade"), (b"[]", "has format None"), (b"{", "damaged")],
)
def test_another_format_is_refused(either, content, message):
    either.files.write(FORMAT_FILE, content)
    with pytest.raises(InputError, match=message):
        Store(either.location)


def test_a_failed_write_names_the_file_and_the_remedy(in_folder):
    with pytest.raises(StoreError, match=r"Cannot write .*format\.json/x.*free space"):
        in_folder.files.write(f"{FORMAT_FILE}/x", b"")


@pytest.mark.parametrize(
    "place",
    [
        "s3://KEY:hunter2@bucket/path?",
        "s3://KEY:hun/ter/hunter2@bucket/path?",
        "s3://hunter2@bucket/path?",
        "s3://bucket/path?secret_key=hunter2&",
        "s3://bucket/path?Session_Token=hunter2&",
        "s3://bucket/path?X-Amz-Signature=hunter2&",
    ],
)
def test_credentials_in_a_uri_are_refused_and_not_repeated(s3, place):
    with pytest.raises(InputError, match="holds credentials") as refusal:
        Store(place + s3("bucket").partition("?")[2])
    assert "hunter2" not in str(refusal.value)


def test_the_file_system_that_tune_pickles_holds_no_credentials(on_s3):
    pickled = pickle.dumps(on_s3.files.fs)
    assert [name for name, value in CREDENTIALS.items() if value.encode() in pickled] == []


def test_secrets_are_redacted_and_switches_are_not(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789abcdef")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    assert redact("false: hf_0123456789abcdef") == "false: <HF_TOKEN>"


@pytest.mark.slow
@given(st.dictionaries(st.text(), st.integers() | st.text() | st.none()))
def test_a_digest_ignores_the_order_of_keys_but_not_a_new_one(value):
    assert digest_of(value) == digest_of(dict(reversed(value.items())))
    assert digest_of(value) != digest_of(value | {"".join(value) + "new": None})
