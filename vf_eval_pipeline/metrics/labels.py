"""Which label an answer gives: `B.`, `(B)`, `**B**`, `B) Paris` and `Answer: B` all give B."""

import re
from collections.abc import Iterable

from vf_eval_pipeline.metrics.wording import boxed, folded, without_emphasis

_WRAPPING = " \t\r\n.!,;:\"'()[]$\u3002"
_LEAD_IN = re.compile(r"(?:[\w ]{1,30}:|(?:[\w']+ ){1,4}is\b:?)\s+(?:(?:option|choice) )?", re.IGNORECASE)

# A label is named when no further word runs on from it. That leaves out "A city" and "no idea".
_ENDS = r"(?![\w+#]|[-'./]\w)(?! (?!(?:or|and|but|vs|is|because|since)\b)\w)|(?=/)"
_STATES = re.compile(r"(?:\A|[\n:=]|[.!?] |\b(?:is|be|as|it's|choose|say|option|choice))[\s\"'(\[$#>-]*\Z", re.I)
_DOUBTS = re.compile(r"(?:\b(?:not|never|cannot|neither|whether|if|unless)\b|n't)[^.!?:\n]*\Z", re.I)
_DENIED = re.compile(r"[\"')\]]*(?:\?| is(?: not|n't| wrong| incorrect))", re.I)
_LOOK_BACK = 200


def undecorated(answer: str) -> str:
    """The answer without emphasis, brackets, a full stop, or a lead-in such as "Answer:"."""
    text = _rendered(answer).strip()
    lead_in = _LEAD_IN.match(text)
    return (text[lead_in.end() :] if lead_in and not _DOUBTS.search(lead_in[0]) else text).strip(_WRAPPING)


def _rendered(answer: str) -> str:
    if inside := boxed(answer):
        answer = re.sub(r"\\text\w*|[{}]", "", inside)
    return without_emphasis(folded(answer, case_sensitive=True))


class Labels:
    """A known set of labels. Case tells two apart only where nothing else does."""

    def __init__(self, labels: Iterable[str]) -> None:
        spellings = sorted(labels, key=len, reverse=True)
        self._known = {folded(label): label for label in spellings} | {label: label for label in spellings}
        # In a sentence, a letter is a label only as a capital or before a bracket: "a" is also a word.
        forms = (
            rf"(?-i:{re.escape(label.upper())})|{re.escape(label)}(?=\))"
            if len(label) == 1
            else re.escape(folded(label, case_sensitive=True))
            for label in spellings
        )
        self._named = re.compile(rf"(?<![\w'])(?<!\w[-.])(?:{'|'.join(forms)})(?:{_ENDS})", re.IGNORECASE)

    def spelt(self, text: str) -> str | None:
        """The label that the text is."""
        return self._known.get(text) or self._known.get(folded(text))

    def given_by(self, answer: str) -> str | None:
        """The label that the answer states. None if it names two, or only mentions one, as "not spam" does."""
        if label := self.spelt(answer) or self.spelt(answer.strip(_WRAPPING)):
            return label
        text = _rendered(answer)
        named, stated = set(), False
        for found in self._named.finditer(text):
            named.add(self.spelt(found[0]))
            if len(named) > 1:
                return None
            before = text[max(0, found.start() - _LOOK_BACK) : found.start()]
            stated = stated or bool(
                _STATES.search(before) and not _DOUBTS.search(before) and not _DENIED.match(text, found.end())
            )
        if stated:
            return named.pop()
        return None if named else self.spelt(undecorated(answer))
