r"""Finds the number that a text gives as its answer, however it is written: `1,000`, `1½`, `\frac{3}{4}`, `5 million`.

Nothing is calculated beyond one number's own notation. What is several numbers in one, such as `4:30`, `3-5` or
`1 + √2`, is kept as text, so that it equals only the same thing and never just its last part.
"""

import re
import unicodedata
from decimal import Decimal

from vf_eval_pipeline.metrics.wording import boxed, plain_typography

_SCALES = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
_SCALES |= {"quadrillion": 15, "k": 3, "m": 6, "mn": 6, "b": 9, "bn": 9, "万": 4, "億": 8, "亿": 8}
# Only in the plural, which leaves out "5 tenth graders". Halves and quarters are more often counted than added up.
_PARTS = {"third": 3, "fourth": 4, "fifth": 5, "sixth": 6, "seventh": 7, "eighth": 8, "ninth": 9, "tenth": 10}
_PARTS |= {"hundredth": 100, "thousandth": 1000, "millionth": 10**6}
_MONEY = "[$€£¥₹]"
_DIGITS = r"""(?:
    \d{1,3}+(?:(?:[ '_]\d{3}(?![\d/]))++(?:[.,]\d++)?+)  # 1 000,5
  | \d++(?:[.,]\d++)*+                                 # `_decimal` tells what each dot and comma means.
  | (?<![\w.])\.\d++
)"""
_EXPONENT = r"\^\(?[-+]?\d{1,4}(?!\.?\d)\)?"
_WORDS = "|".join(["dozens?", *(f"{word}s?" for word in _SCALES if len(word) > 1), *(f"{word}s" for word in _PARTS)])
_SCALE = rf"(?:[ ]?(?i:(?=[a-z])(?:{_WORDS}))\b|k\b|[万億亿])"
_SIGN = r"(?:(?<![0-9A-Za-zÀ-ӿ)])-|\b(?i:negative|minus)[ ])"
_TERM = rf"(?:{_MONEY}?{_DIGITS}(?:[eE][-+]?\d{{1,4}}\b)?+(?:[ ](?:and[ ])?\d++/\d++)?+{_SCALE}*+|√\(*+\w++|π)"
_OPERATOR = r"(?:[ ]?[-+*x/^][ ]?|:|[ ]?(?=[√π])|(?<=[万億亿]))"

# Digits that are no answer come first, so that they are passed over whole.
_MENTION = re.compile(
    rf"""
    (?=[-\d\[【^:±(+/√π$€£¥₹]|\.\d|[ ][+^]|[Nn]eg|[Mm]inus)  # All that can begin one, which spares trying the rest.
    (?:(?P<aside>
        (?<!is[ ])(?<!=[ ])(?<![Aa]nswer:[ ])\[\^?\d{{1,3}}(?:[,-][ ]?\d{{1,3}})*+\] | 【[^【】]*+】  # A citation.
      | (?<=[A-Za-z])(?<!USD|EUR|GBP|INR)(?<!Rs)(?:\d++|{_EXPONENT})                    # CO2, m/s^2
      | ://\S++ | ±[ ]?{_DIGITS} | (?<=\d[ ]out[ ]of[ ]){_DIGITS}
    )
  | (?P<figure>
        \(-?{_TERM}(?:,[ ]-?{_TERM})++\)  # A point, such as (3, 4).
      | {_SIGN}?(?:(?:(?<=[A-Za-z])[ ]?[+^][ ]?|(?<=[A-Za-z)])/)\(*+)?{_TERM}
        (?:\)*+{_OPERATOR}\(*+[-+]?{_TERM})*+(?:[KMBmb]\b)?
    ))""",
    re.VERBOSE,
)
_NUMBER = re.compile(
    rf"""
    (?P<sign>{_SIGN})?(?P<money>{_MONEY})?
    (?:(?P<whole>\d++)[ ](?:and[ ])?(?=\d++/))?
    (?P<digits>{_DIGITS})
    (?:[eE](?P<e>[-+]?\d++) | [ ]?[x*][ ]?10(?P<tens>{_EXPONENT}) | (?P<power>{_EXPONENT})
      | [ ]?/[ ]?(?P<over>-?{_DIGITS}))?
    (?P<scale>{_SCALE}*+)(?P<letter>[KMBmb])?""",
    re.VERBOSE,
)
_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d+)?")  # 1,234.5, and India's 1,00,000
_COMMA = re.compile(r"(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?")  # 1.234,5
_SCALE_WORD = re.compile("|".join(sorted(["dozen", *_SCALES, *_PARTS], key=len, reverse=True)))
_LISTED = re.compile(r",? (?:or|and|to) (?!\d+/)|,? (?:or|to) |[,;] ")
# A number with at most a name and a unit.
_BARE_ITEM = re.compile(rf"(?:[Bb]etween[ ]|\w[ ]?=[ ]?)?-?{_TERM}(?:/\d+)?[ ]?[^\d\s]*", re.VERBOSE)
_ANY_DIGIT = re.compile(r"[\d¼-¾⅐-⅞π\\](?:(?<!\\)|pi)")

_GROUP = r"\s*+(\{(?:[^{}]|\{[^{}]*+\})*+\}|\w)"
_FRACTION = re.compile(rf"(?:(\d)\s?)?\\[dtc]?frac{_GROUP}{_GROUP}")
_LATEX = {"{,}": ",", r"\!": "", r"\$": "$", "{": "(", "}": ")"}  # Any other command stands for a space.
_LATEX |= {r"\times": "*", r"\cdot": "*", r"\div": "/", r"\sqrt": "√", r"\pi": "π", r"\pm": "±"}
_COMMAND = re.compile(r"\\(?:text\w*|math\w+|mbox)\{([^{}]*+)\}|\\[A-Za-z]++|\\.|\{,\}|[{}~]")
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_SYMBOL = re.compile("([⁻⁺]?[⁰¹²³⁴-⁹]+)|(?:(?<=\\d) ?)?([¼-¾⅐-⅞])")
_SIGNS = str.maketrans("\u00d7\u00b7\u22c5\u00f7\u2044\u2215\u066b\u066c", "***///.,")


def final_number(text: str) -> Decimal | str | None:
    r"""The number in the text's last `\boxed{}`, or else its last number. None if it has none."""
    if text.isdecimal():
        return Decimal(text)
    box = boxed(text)
    if box and re.search(r"\d!", box):  # A factorial. Outside a box, it is as likely an exclamation.
        return box.strip()
    return (box and listed_numbers(box)) or _last_number(box or text)


def listed_numbers(text: str) -> str | None:
    """The text "3, 5" for `3, 5` and for `x = 3 or x = 5`. None unless it lists several."""
    listed = [number for item in _LISTED.split(_plain(text)) if (number := _last_number(item)) is not None]
    return ", ".join(map(str, listed)) if len(listed) > 1 and "(" not in text else None


def bare_list(text: str) -> str | None:
    """As `listed_numbers`, if the text's last line is nothing but the list."""
    if " " not in text:
        return None
    line = last_line(text).lstrip("# ")
    items = _LISTED.split(_plain(line))
    return listed_numbers(line) if len(items) > 1 and all(map(_BARE_ITEM.fullmatch, items)) else None


def last_line(text: str) -> str:
    """The last line that has a number in it."""
    return next(filter(_ANY_DIGIT.search, reversed(text.split("\n"))), "").strip()


def _last_number(text: str) -> Decimal | str | None:
    aside = None
    for line in text.split("\n")[::-1]:
        if not _ANY_DIGIT.search(line):
            continue
        for passed_over, figure in _MENTION.findall(_plain(line))[::-1]:
            if figure:
                return _value(figure)
            aside = aside or passed_over
    # With nothing else in the text, "[42]" and "R500" are the answer after all.
    return Decimal(digits) if aside and (digits := aside.strip("[]")).isdecimal() else None


def _plain(line: str) -> str:
    """Typography, Markdown and LaTeX as one would type them on a calculator."""
    if not line.isascii():
        line = _SYMBOL.sub(_spelt_out, plain_typography(line.replace("\u2014", ";"))).translate(_SIGNS)
    if " and a half" in line:
        line = re.sub(r"(?<=\d) and a half\b", " 1/2", line)
    if "**" in line:
        line = re.sub(r"(?<=\d)\*\*(?=-?\d)", "^", line).replace("**", "")
    if "\\" in line or "{" in line:
        line = _FRACTION.sub(_slashed, line)
        line = _COMMAND.sub(lambda found: found[1] or _LATEX.get(found[0], " "), line)
    return " ".join(line.split()) if "  " in line else line


def _spelt_out(symbol: re.Match[str]) -> str:
    if symbol[1]:
        return f"^{symbol[1].translate(_RAISED)}"
    after_digit = symbol.string[symbol.start() - 1 : symbol.start()].isdecimal()
    return " " * after_digit + unicodedata.normalize("NFKC", symbol[2])


def _slashed(fraction: re.Match[str]) -> str:
    parts = (part[1:-1].strip() if len(part) > 1 else part for part in fraction.groups()[1:])
    above, below = (part if re.fullmatch(r"-?[\d.,{}]+", part) else f"({part})" for part in parts)
    return f"{fraction[1]} {above}/{below}" if fraction[1] else f"{above}/{below}"


def _value(figure: str) -> Decimal | str:
    if figure.isdecimal():
        return Decimal(figure)
    if number := _NUMBER.fullmatch(figure):
        try:
            return _calculated(number)
        except ArithmeticError:  # Such as 1/0, or the version 1.2.3.
            pass
    return re.sub(r"[ ()]|(?<![\d.,])0+(?=\d)", "", figure).replace("x", "*")


def _calculated(number: re.Match[str]) -> Decimal:
    sign, money, whole, digits, e, tens, power, over, scale, letter = number.groups()
    value = _decimal(digits)
    if power:
        value **= int(power.strip("^()"))
    elif over:
        value = value / _decimal(over.lstrip("-")) * (-1 if over[0] == "-" else 1) + Decimal(whole or 0)
    shift = int(e or (tens or "0").strip("^()"))
    for word in _SCALE_WORD.findall(scale.casefold()) if scale else ():
        if word == "dozen":
            value *= 12
        elif word in _PARTS:
            value /= _PARTS[word]
        else:
            shift += _SCALES[word]
    if money and letter:  # Without a currency, 5m is a length and 5K a temperature.
        shift += _SCALES[letter.lower()]
    if shift:
        value *= Decimal(10) ** shift
    return value.copy_negate() if sign else value


def _decimal(digits: str) -> Decimal:
    """A comma before three digits groups thousands. Any other is a decimal comma."""
    if " " in digits or "'" in digits or "_" in digits:
        return Decimal(re.sub("[ '_]", "", digits).replace(",", "."))
    if _POINT.fullmatch(digits):
        return Decimal(digits.replace(",", ""))
    if _COMMA.fullmatch(digits):
        return Decimal(digits.replace(".", "").replace(",", "."))
    raise ArithmeticError(digits)
