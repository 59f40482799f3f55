"""Which label an answer gives: `B.`, `(B)`, `**B**`, `B) Paris` and `Answer: B` all give B."""

import re
from collections.abc import Iterable, Iterator

from vf_eval_pipeline.metrics.wording import boxed, folded, without_emphasis

_WRAPPING = " \t\r\n.!,;:\"'()[]$\u3002"
_LEAD_IN = re.compile(r"(?:[\w ]{1,30}:|(?:[\w']+ ){1,4}is\b:?)\s+(?:(?:option|choice) )?", re.IGNORECASE)

# A label is named when no further word runs on from it. That leaves out "A city" and "no idea".
_ENDS = r"(?![\w+#]|[-'./]\w)(?! (?!(?:or|and|but|vs|is|because|since)\b)\w)|(?=/)"
_BEGINS = r"(?<![\w'])(?<!\w[-.])(?!(?<=[-.])\d)"  # Neither "-1" nor ".1" names 1.
_STATES = re.compile(r"(?:\A|[\n:=]|[.!?] |\b(?:is|be|as|it's|choose|say|option|choice))[\s\"'(\[$#>-]*\Z", re.I)
_DOUBTS = re.compile(r"(?:\b(?:not|never|cannot|neither|whether|if|unless)\b|n't)[^.!?:\n]*\Z", re.I)
_DENIED = re.compile(r"[\"')\]]*(?:\?| is(?: not|n't| wrong| incorrect))", re.I)
_DECLARES = re.compile(r"\b(?:answer|label|category|class|classification|verdict)(?: is\b:?|:)\s*", re.I)
_POINT_ZERO = re.compile(r"(?<![\w.])(\d+)\.0+(?!\.?\w)")
_LOOK_BACK = 200


def whole_numbers(text: str) -> str:
    """`1` for `1.0`, which is how pandas writes it in a column that has gaps."""
    return _POINT_ZERO.sub(r"\1", text) if ".0" in text else text


def undecorated(answer: str) -> str:
    """The answer without emphasis, brackets, a full stop, or a lead-in such as "Answer:"."""
    text = _rendered(answer).strip()
    text = text[next(_declarations(text), (0, 0))[0] :]
    lead_in = _LEAD_IN.match(text)
    return (text[lead_in.end() :] if lead_in and not _DOUBTS.search(lead_in[0]) else text).strip(_WRAPPING)


def _rendered(answer: str) -> str:
    if inside := boxed(answer):
        answer = re.sub(r"\\text\w*|[{}]", "", inside)
    return whole_numbers(without_emphasis(folded(answer, case_sensitive=True)))


def _before(text: str, place: int) -> str:
    return text[max(0, place - _LOOK_BACK) : place]


def _declarations(text: str) -> Iterator[tuple[int, int]]:
    """From each "Answer:" or "the label is" that is not in doubt to the end of what it introduces."""
    for found in _DECLARES.finditer(text):
        if not _DOUBTS.search(_before(text, found.start())):
            end = text.find("\n", found.end())
            yield found.start(), len(text) if end < 0 else end


class Labels:
    """A known set of labels. Case tells two apart only where nothing else does."""

    def __init__(self, labels: Iterable[str]) -> None:
        spellings = sorted(labels, key=len, reverse=True)
        self._known = {whole_numbers(folded(label)): label for label in spellings}
        self._known |= {folded(label): label for label in spellings} | {label: label for label in spellings}
        # In a sentence, a letter is a label only as a capital or before a bracket: "a" is also a word.
        forms = (
            rf"(?-i:{re.escape(label.upper())})|{re.escape(label)}(?=\))"
            if len(label) == 1
            else re.escape(folded(label, case_sensitive=True))
            for label in sorted(map(whole_numbers, spellings), key=len, reverse=True)
        )
        self._named = re.compile(rf"{_BEGINS}(?:{'|'.join(forms)})(?:{_ENDS})", re.IGNORECASE)

    def spelt(self, text: str) -> str | None:
        """The label that the text is."""
        return self._known.get(text) or self._known.get(text := folded(text)) or self._known.get(whole_numbers(text))

    def given_by(self, answer: str) -> str | None:
        """The label that the answer states. None if it only mentions one, as "not spam" does.

        Of several that it names, one counts only if it is declared, as in "Answer: B", and no other is stated later.
        """
        if label := self.spelt(answer) or self.spelt(answer.strip(_WRAPPING)):
            return label
        text = _rendered(answer)
        named = [(self.spelt(found[0]), found) for found in self._named.finditer(text)]
        if not named:
            return self.spelt(undecorated(answer))
        if len({label for label, _ in named}) == 1:
            return named[0][0] if any(_is_stated(found) for _, found in named) else None
        start, end = next(_declarations(text), (0, 0))
        declared = [(label, found) for label, found in named if start <= found.start() < end]
        later = [(label, found) for label, found in named if declared and found.start() >= end and _is_stated(found)]
        agreed = len({label for label, _ in declared + later}) == 1
        return declared[0][0] if agreed and _is_stated(declared[0][1]) else None


def _is_stated(label: re.Match[str]) -> bool:
    before = _before(label.string, label.start())
    return bool(_STATES.search(before) and not _DOUBTS.search(before) and not _DENIED.match(label.string, label.end()))
