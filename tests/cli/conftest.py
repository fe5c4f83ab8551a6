import sys
from types import SimpleNamespace

import pytest

from tradeoff.cli.main import main


@pytest.fixture
def tradeoff(monkeypatch, capsys, store):
    """The command, in this process, on the `store` fixture."""
    monkeypatch.setenv("TRADEOFF_STORE", store.location)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["tradeoff", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return command
