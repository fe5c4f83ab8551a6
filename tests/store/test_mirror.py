import pytest

from tests.cluster.processes import wait_for
from tradeoff.store.mirror import Mirror


def test_a_push_sends_only_what_has_changed(on_s3, s3, tmp_path):
    (tmp_path / "trial").mkdir()
    for name in ("state", "trial/a", "trial/b"):
        (tmp_path / name).write_text("1")
    mirror = Mirror(tmp_path, on_s3.files, "copy", seconds=60)
    mirror.push()
    (tmp_path / "trial/a").write_text("1")
    (tmp_path / "trial/b").write_text("2")
    before = s3.requests
    mirror.push()
    assert s3.requests == before + 1
    names = on_s3.files.names("copy", recursive=True)
    found = {name: on_s3.files.read(f"copy/{name}") for name in names}
    assert found == {"state": b"1", "trial/a": b"1", "trial/b": b"2"}


@pytest.mark.slow
def test_it_pushes_by_itself_and_goes_on_after_a_refusal(on_s3, s3, tmp_path):
    (tmp_path / "state").write_text("1")
    s3.fail("403", requests=1)
    before = s3.requests
    with Mirror(tmp_path, on_s3.files, "copy", seconds=0.1):
        wait_for(lambda: s3.requests >= before + 2, "a second try")
    assert on_s3.files.read("copy/state") == b"1"
