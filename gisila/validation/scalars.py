"""What an unquoted YAML scalar means to kubectl.

It differs from PyYAML: `14:30` and `2030-01-31` are text, `y` and `n` are booleans, and `1e3` and `0o17` are numbers.
"""

import base64
import math
import re
from decimal import Decimal

Scalar = str | int | float | bool | None

_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, Scalar] = {
    spelling: value
    for words, value in (("y yes on true", True), ("n no off false", False), ("null ~ ", None))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)").fullmatch
_PREFIXED_INTEGER = re.compile(r"[-+]?0([xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)").fullmatch
_OCTAL = re.compile(r"[-+]?0[0-7]+").fullmatch
_DECIMAL = re.compile(r"[-+]?[1-9][0-9]{0,18}").fullmatch
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?").fullmatch
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
_SURPRISING = re.compile(r"(?i)y|n|yes|no|on|off|[-+]?0[0-9_]+|[0-9]+e[0-9]+").fullmatch


def read_plain(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or text.startswith("._"):
        return text
    if _NOT_FINITE(text):
        raise ValueError(f"JSON has no {text}: put it in quotes to make it text")
    digits = text.replace("_", "")
    if _PREFIXED_INTEGER(digits) or _DECIMAL(digits) or _OCTAL(digits):
        integer = int(digits, 8 if _OCTAL(digits) else 0)
        if -(2**63) <= integer < 2**64:
            return as_json_number(integer)
    if _FLOAT(digits) and math.isfinite(float(digits)):
        return as_json_number(float(digits))
    return text


def read_tagged(tag: str, text: str) -> Scalar:
    name = tag.removeprefix(_TAG)
    if name == "binary":
        return base64.b64decode(text).decode(errors="replace")
    if name not in _TAGGED_TYPES:
        return text
    value = read_plain(text)
    if type(value) not in _TAGGED_TYPES[name]:
        raise ValueError(f"{text!r} is not a !!{name}")
    return value


def as_json_number(number: int | float) -> int | float:
    """Go holds a 64-bit integer or else a float, and writes a float without a fraction as an integer."""
    if -(2**63) <= number < 2**63:
        return int(number) if number == int(number) else number
    number = float(number)
    return int(Decimal(repr(number))) if abs(number) < 1e21 else number


def as_key(value: Scalar) -> str:
    if value is None:
        raise ValueError("a key cannot be null or empty: put it in quotes")
    return value if isinstance(value, str) else str(value).lower()


def is_surprising(text: str, value: Scalar) -> bool:
    """Whether its author may well have meant the text, as with the country `NO` or the postcode `01234`."""
    if isinstance(value, str):
        return False
    return bool(_SURPRISING(text)) or (text.isdigit() and text != str(value))
