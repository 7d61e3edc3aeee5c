"""The syntax of a reward's or a cost's formula. The text is parsed, and is never run as code."""

import ast
import re
import sys
import warnings
from typing import NamedTuple

from adaptlam.errors import suggestion

MAX_CHARACTERS, MAX_TERMS = 2000, 300
# The least and the most arguments of each.
FUNCTIONS = {
    **dict.fromkeys(("abs", "sqrt", "exp", "log"), (1, 1)),
    **dict.fromkeys(("min", "max"), (2, MAX_TERMS)),
    **dict.fromkeys(("clip", "where"), (3, 3)),
}
_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.Mod: "%"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.And: "and", ast.Or: "or", ast.BitAnd: "and", ast.BitOr: "or"},
    **{ast.USub: "negative", ast.UAdd: "positive", ast.Not: "not"},
}
_QUOTED = re.compile(r"`([^`]+)`")
_PLACEHOLDER = re.compile(r"__quoted_(\d+)__")
_NAME = re.compile(r"(?:(next|previous)\.)?([\w.]+(?:\[\d+\])?)")


class Column(NamedTuple):
    text: str
    name: str
    when: str | None
    """next, previous, or None for the step's own."""


class Operation(NamedTuple):
    text: str
    name: str
    arguments: "tuple[Term, ...]"


Term = float | Column | Operation


def parse(formula: str) -> Term:
    """Raises a `ValueError` that points at the fault."""
    if len(formula) > MAX_CHARACTERS:
        raise ValueError(f"a formula has at most {MAX_CHARACTERS:,} characters. Shorten it")
    quoted, places = _QUOTED.findall(formula), iter(range(len(formula)))
    text = _QUOTED.sub(lambda _: f"__quoted_{next(places)}__", formula)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(text.replace("−", "-").split()), mode="eval")
    except SyntaxError as error:
        where = _unquoted((error.text or "")[max((error.offset or 1) - 1, 0) :], quoted).strip()
        raise ValueError(
            f"it cannot be read at {f'“{where[:30]}”' if where else 'its end'}. Check the brackets "
            "and operators, and put a name that has spaces or symbols in backticks"
        ) from None
    except (RecursionError, MemoryError):
        tree = None
    # Python would take the rest of the line for a comment.
    if "#" in text:
        raise ValueError("it has a #. Put a name that has spaces or symbols in backticks")
    if tree is None or sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > MAX_TERMS:
        raise ValueError(f"a formula has at most {MAX_TERMS} names, numbers and operations")
    return _term(tree.body, quoted)


def summands(term: Term) -> list[str]:
    """The parts that add up to it, each as a formula."""

    def negated(part: str) -> str:
        return part[1:] if part.startswith("-") else f"-{part}"

    match term:
        case Operation(_, "+", (left, right)):
            return summands(left) + summands(right)
        case Operation(_, "-", (left, right)):
            return summands(left) + list(map(negated, summands(right)))
        case Operation(_, "negative", (inner,)) if summands(inner)[1:]:
            return list(map(negated, summands(inner)))
        case Operation(_, "*" | "/" as name, (inner, float() as by)) if summands(inner)[1:]:
            return [f"{part} {name} {by!r}" for part in summands(inner)]
        case Operation(_, "*", (float() as by, inner)) if summands(inner)[1:]:
            return [f"{part} * {by!r}" for part in summands(inner)]
        # A sign in front must apply to all of these.
        case Operation(_, "%" | "<" | "<=" | ">" | ">=" | "==" | "!=" | "and" | "or" | "not", _):
            return [f"({term.text})"]
    return [repr(term) if isinstance(term, float) else term.text]


def columns(term: Term) -> list[Column]:
    if isinstance(term, Operation):
        return [column for argument in term.arguments for column in columns(argument)]
    return [term] if isinstance(term, Column) else []


def _unquoted(text: str, quoted: list[str], mark: str = "`") -> str:
    names = {str(place): mark + name + mark for place, name in enumerate(quoted)}
    return _PLACEHOLDER.sub(lambda found: names.get(found[1], found[0]), text)


def _term(node: ast.expr, quoted: list[str]) -> Term:
    written = ast.unparse(node)
    text = _unquoted(written, quoted)

    def operation(name: str, *arguments: ast.expr) -> Operation:
        terms = []
        for argument in arguments:
            terms.append(_term(argument, quoted))
        return Operation(text, name, tuple(terms))

    match node:
        case ast.Constant(int() | float() as value) if abs(value) <= sys.float_info.max:
            return float(value)
        case ast.Name() | ast.Attribute() | ast.Subscript() if found := _NAME.fullmatch(written):
            return Column(text, _unquoted(found[2], quoted, ""), found[1])
        case ast.BinOp(op=ast.BitXor()):
            raise ValueError(f"“{text}” has ^. Write a power as **")
        # These bind more tightly than a comparison, so that x > 1 & y < 2 is not what it seems.
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right) if not all(
            map(_is_condition, (left, right))
        ):
            raise ValueError(f"“{text}” does not join two comparisons. Write and, or or")
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return operation(_OPERATORS[type(op)], left, right)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return operation(_OPERATORS[type(op)], operand)
        case ast.BoolOp(op, values):
            return operation(_OPERATORS[type(op)], *values)
        case ast.Compare(left, ops, others) if all(type(op) in _OPERATORS for op in ops):
            pairs = zip(ops, [left, *others], others, strict=False)
            each = tuple(operation(_OPERATORS[type(op)], a, b) for op, a, b in pairs)
            if len(each) > 2 or (len(each) == 2 and _has_comparison(others[0])):
                raise ValueError(f"“{text}” chains too many comparisons. Join them with and")
            return Operation(text, "and", each) if each[1:] else each[0]
        case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
            least, most = FUNCTIONS[name]
            if not least <= len(arguments) <= most:
                count = f"{least} or more" if most > least else least
                raise ValueError(f"in “{text}”, {name} takes {count} values")
            return operation(name, *arguments)
    called = ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""
    raise ValueError(
        f"“{text[:60]}” is not allowed. Use columns, numbers, arithmetic, comparisons and "
        f"{', '.join(FUNCTIONS)}" + (f".{hint}" if (hint := suggestion(called, FUNCTIONS)) else "")
    )


def _is_condition(node: ast.expr) -> bool:
    joined = isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)
    return joined or isinstance(node, ast.Compare | ast.BoolOp)


def _has_comparison(node: ast.expr) -> bool:
    """The middle of a chain is used twice, so chains within chains would double at each level."""
    return any(isinstance(part, ast.Compare) for part in ast.walk(node))
