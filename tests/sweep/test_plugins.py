import ast
import inspect

import pytest

from tests.sweep_files import small_sweep
from tradeoff.engine.sweep import Pins
from tradeoff.errors import InputError
from tradeoff.study.sections.plugins import signature

MINE = """
from elsewhere import Imported, decorated
raise SystemExit("planning must not run this")
def net(): pass
class Plain:
    def __init__(self, backbone, num_features, sharpness=2):
        align = 1
class Open:
    def __init__(self, backbone, num_features, *, needed, **options): pass
class Heir(Plain): pass
class Loose:
    def __init__(*args, **options): pass
@decorated
def wrapped(): pass
if True:
    Alias = Plain
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    return lambda **pretrain: small_sweep(tmp_path, pretrain=pretrain)


@pytest.mark.parametrize("name", ["Plain", "Heir", "Loose", "wrapped", "Alias", "Imported"])
def test_what_may_be_callable_is_let_through(load, name):
    sweep = load(method={"name": f"mine:{name}", "sharpness": 1}, backbone="mine:net")
    assert sweep.pretrain[0].method.options == {"sharpness": 1}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"method": "mine:align"}, "has no `align`"),
        ({"backbone": "mine:backbone"}, "has no `backbone`"),
        ({"method": "mine:net"}, r"cannot call net\(backbone, num_features\).*takes nothing"),
        ({"backbone": "mine:Plain"}, r"cannot call Plain\(\)"),
        ({"method": {"name": "mine:Plain", "sharpnes": 1}}, "'sharpnes'.*takes .*sharpness"),
        ({"method": "mine:Open"}, "missing.*needed"),
        ({"method": {"name": "mine:Open", "needed": 1, "extra:3": None}}, "space after"),
    ],
)
def test_a_slip_is_refused_before_any_trial(load, given, message):
    with pytest.raises(InputError, match=message):
        load(**given)


@pytest.mark.parametrize("blank_lines", [0, 5])
def test_a_module_in_another_encoding_is_named(load, tmp_path, blank_lines):
    (tmp_path / "mine.py").write_bytes(b"\n" * blank_lines + b"# caf\xe9\ndef net(): pass")
    with pytest.raises(InputError, match=r"mine\.py: is not UTF-8"):
        load(backbone="mine:net")


@pytest.mark.parametrize("text", ["", "a, b=1", "a, *rest, c, d=None, **more", "*, a=0"])
def test_a_signature_is_pythons_own(text):
    def shape(found):
        return [(p.name, p.kind, p.default is p.empty) for p in found.parameters.values()]

    read = signature(ast.parse(f"def f({text}): pass").body[0])
    assert shape(read) == shape(inspect.signature(eval(f"lambda {text}: 0")))


def test_the_key_covers_the_modules_that_it_imports(load, tmp_path):
    (tmp_path / "mine.py").write_text("from parts.blocks import *\n")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/blocks.py").write_text("from . import sizes\n")

    def key_after(file, text):
        (tmp_path / file).write_text(text)
        steps = load(backbone="mine:net").expand(Pins()).steps
        return next(step.key for step in steps if step.kind == "untrained")

    original = key_after("parts/sizes.py", "raise SystemExit('planning must not run this')")
    assert key_after("unrelated.py", "x = 1") == original != key_after("parts/sizes.py", "x = 2")
