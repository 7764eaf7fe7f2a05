"""R's `%%`, which binds tighter than `*` and `/`, as no operator of Python's does."""

import re

# Brackets are dealt with from the inside out, and then stand in the text as a number between §s.
_BRACKETS = re.compile(r"\([^()]*\)")
_HIDDEN = re.compile(r"§(\d+)§")
_OPERAND = r"[-+\s]*(?:[\d.]+[eE][-+]\d+|[\w.§]+(?:\s+§\d+§)?)"
_POWER = rf"{_OPERAND}(?:\s*\*\*{_OPERAND})*"
_AFTER_PRODUCT = re.compile(rf"(?<!\*)([*/])({_POWER}(?:\s*%%{_POWER})+)")


def with_python_remainders(code: str) -> str:
    """`2 * x %% 3` as `2 * (x % 3)`. Names and quoted text must already be disguised."""
    hidden: list[str] = []

    def shown(text: str) -> str:
        return _HIDDEN.sub(lambda match: hidden[int(match[1])], text)

    def hide(match: re.Match[str]) -> str:
        hidden.append(shown(_AFTER_PRODUCT.sub(r"\1(\2)", match[0])))
        return f"§{len(hidden) - 1}§"

    if "%%" not in code:
        return code
    while _BRACKETS.search(code):
        code = _BRACKETS.sub(hide, code)
    return shown(code).replace("%%", "%")
