"""Finding words in an answer, whatever its typography and Markdown."""

import re
import unicodedata

# Scripts that put no space around a word: Thai and Lao, Tibetan, Myanmar, Khmer, Japanese, Chinese, and Korean,
# which joins particles to it.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"

# Not NFKC, which would make "10²" the same as "102".
_PLAIN = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u02bc", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f\u2033\u00ab\u00bb", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    **dict.fromkeys(["\u00a0", "\u202f", "\u205f", "\u3000", *map(chr, range(0x2000, 0x200B))], " "),
    **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),
    **{chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},  # Full-width ASCII.
    "\u2026": "...",
}
_TYPOGRAPHY = re.compile(f"[{''.join(_PLAIN)}]")
_EMPHASIS = re.compile(r"(?=[*_`])(?:(?<![\w*`])[*_`]++(?=\S)|(?<=[^\s*_`])[*_`]++(?!\w)|(?<![\d*])\*\*++)")
_FIRST_WORD = re.compile("[A-Za-z0-9]*")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match
_NUMBER_BEGAN = re.compile(r"(?<=\d[.,/:])|(?<=(?<![\w)])[-.])|(?<=(?<![\w)])-[$€£¥])").match
_NUMBER_GOES_ON = re.compile(r"\d|[,/:]\d|\.0*+[1-9]").match
_NEGATED = re.compile(r"(?<=\bnon-)|(?<=\bun-)", re.IGNORECASE).match
_WORD_GOES_ON = re.compile(r"(?<=n)'t\b|\+\+|#(?!\w)", re.IGNORECASE).match  # can't, C++, C#
_ARTICLE = re.compile(r"(?:\ba|(?:^|(?<=[.!?] ))A)(?= (?!(?:is|was|or|and|but|because|since)\b)\w)", re.MULTILINE)
_THINKING = re.compile(r"\s*+<(think|thinking)>.*?(?:</\1>|\Z)|.*?^</think>", re.DOTALL | re.MULTILINE).match
_BRACE = re.compile("[{}]")


def after_thinking(text: str) -> str:
    """What follows the thinking that opens a reply. Some chat templates write the opening tag themselves."""
    return text[found.end() :].lstrip() if "<" in text and "think" in text and (found := _THINKING(text)) else text


def plain_typography(text: str) -> str:
    """Composed accents, straight quotes, and ordinary spaces and hyphens."""
    return _TYPOGRAPHY.sub(lambda found: _PLAIN[found[0]], unicodedata.normalize("NFC", text))


def folded(text: str, case_sensitive: bool = False) -> str:
    """The form in which two texts are compared. Accents still count."""
    if not text.isascii():
        return plain_typography(text if case_sensitive else text.casefold())
    return text if case_sensitive else text.lower()


def without_emphasis(text: str) -> str:
    """Drops Markdown's marks from around words, and keeps those of `2*3` and `snake_case`."""
    return _EMPHASIS.sub("", text) if _has_marks(text) else text


def _has_marks(text: str) -> bool:
    return "*" in text or "_" in text or "`" in text


def holds(text: str, phrase: str, case_sensitive: bool, whole_word: bool) -> bool:
    """Whether the phrase is in the text: as it is written, once both are `folded`, or as it reads once rendered."""
    if whole_word and phrase in {"A", "a"}:  # The letter is meant, as in multiple choice.
        text = _ARTICLE.sub("", text)
    # Outside ASCII, what follows the phrase may be its accent, or a minus in another form may lead it.
    if text.isascii() and _occurs(text, phrase, whole_word):
        return True
    text, phrase = folded(text, case_sensitive), folded(phrase, case_sensitive)
    if not phrase:
        return False
    if _occurs(text, phrase, whole_word):
        return True
    if not (" " in phrase or _has_marks(text)) or ((first := _FIRST_WORD.match(phrase)) and first[0] not in text):
        return False
    rendered = without_emphasis(text)
    if _occurs(rendered, phrase, whole_word):
        return True
    return " " in phrase and _occurs(" ".join(rendered.split()), phrase, whole_word)


def _occurs(text: str, phrase: str, whole_word: bool) -> bool:
    """`whole_word` passes over a part of a longer word or number. It looks from the end, where answers tend to be."""
    start = text.rfind(phrase)
    while whole_word and start >= 0:
        end = start + len(phrase)
        opens = not start or text[start - 1] == " " or not _began(text, start)
        if opens and (text[end : end + 2] in {"", ".", ". "} or not _goes_on(text, end)):
            return True
        start = text.rfind(phrase, 0, end - 1)
    return start >= 0


def _began(text: str, start: int) -> bool:
    """Whether the word or number at `start` began earlier. "**un**safe" is one word."""
    before = start - 3 if text.endswith("**", 1, start) else start - 1
    began = _NUMBER_BEGAN if text[start].isdecimal() else _NEGATED
    return _joined(text[before], text[start]) or bool(began(text, start))


def _goes_on(text: str, end: int) -> bool:
    if text[end - 1].isdecimal():  # A unit may follow a number directly, as in "200cm".
        return bool(_NUMBER_GOES_ON(text, end))
    after = end + 2 if text.startswith("**", end, -1) else end
    return _joined(text[end - 1], text[after]) or bool(_WORD_GOES_ON(text, end))


def _joined(left: str, right: str) -> bool:
    return _in_word(right) and _in_word(left)


def _in_word(character: str) -> bool:
    if character.isascii():
        return character.isalnum() or character == "_"
    return unicodedata.category(character)[0] in "LMN" and not _IS_UNSPACED(character)


def boxed(text: str) -> str | None:
    r"""What the last `\boxed{}` holds, which is how models mark a final answer."""
    if "\\boxed{" not in text:
        return None
    rest, depth = text.rpartition("\\boxed{")[2], 1
    for brace in _BRACE.finditer(rest):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return rest[: brace.start()]
    return None
