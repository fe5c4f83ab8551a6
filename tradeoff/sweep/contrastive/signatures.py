"""What a module defines, and how that can be called, read from its source without running it."""

import ast
from collections.abc import Iterator
from inspect import Parameter, Signature
from typing import Any

Definition = ast.FunctionDef | ast.ClassDef


def bindings(node: ast.AST, name: str) -> Iterator[ast.AST]:
    """The places outside any function or class that may give `name` a value."""
    for child in ast.iter_child_nodes(node):
        match child:
            case ast.FunctionDef() | ast.ClassDef():
                yield from [child] if child.name == name else []
            case ast.Name(ctx=ast.Store()) if child.id == name:
                yield child
            case ast.alias() if (child.asname or child.name) in (name, "*"):
                yield child
            case _:
                yield from bindings(child, name)


def signature(binding: ast.AST, skip: int = 0) -> Signature | None:
    """None when only running the code could tell, as with a decorator or an inherited one.

    `skip` leaves out that many named parameters, such as `self`.
    """
    if not isinstance(binding, Definition) or binding.decorator_list:
        return None
    if isinstance(binding, ast.ClassDef):
        inits = list(bindings(binding, "__init__"))
        return signature(inits[0], skip=1) if len(inits) == 1 else None
    given = binding.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    groups: list[tuple[Any, Any, Any]] = [
        (Parameter.POSITIONAL_OR_KEYWORD, positional[skip:], defaults[skip:]),
        (Parameter.VAR_POSITIONAL, [given.vararg], [None]),
        (Parameter.KEYWORD_ONLY, given.kwonlyargs, given.kw_defaults),
        (Parameter.VAR_KEYWORD, [given.kwarg], [None]),
    ]
    return Signature(
        [
            Parameter(argument.arg, kind, default=default or Parameter.empty)
            for kind, arguments, values in groups
            for argument, default in zip(arguments, values, strict=True)
            if argument
        ]
    )
