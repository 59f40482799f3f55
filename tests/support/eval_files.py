"""Eval files in the many ways that people write them, for Hypothesis."""

import ast
from dataclasses import dataclass, field

from hypothesis import strategies as st

AWKWARD = [
    "a,b",
    "two\nlines",
    "crlf\r\nlines",
    '"""',
    "it's",
    "# no comment",
    "4",
    "[1]",
    "\\",
    "é (😀)",
    " x ",
    "x" * 130,
]
texts = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8"), min_size=1, max_size=8).filter(str.strip)
numbers = st.sampled_from([0, 4, -1, 1.0, 0.25, 1e-07, 2**70])
data = st.recursive(
    texts | numbers | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["k", "2", "1"]), inner, max_size=2),
    max_leaves=4,
)
SHARES = st.sampled_from([0, 0.25, 0.5, 1, 1.0])


@dataclass
class Value:
    """A value in a file: where the eval's document has it, its source, and what else it could be."""

    path: tuple
    code: str
    others: st.SearchStrategy = field(repr=False)


@dataclass
class EvalFile:
    pieces: list
    newline: str
    encoding: str

    @property
    def values(self):
        return [piece for piece in self.pieces if isinstance(piece, Value)]

    def data(self, pieces=None):
        text = "".join(getattr(piece, "code", piece) for piece in (self.pieces if pieces is None else pieces))
        return text.replace("\n", self.newline).encode(self.encoding)

    def _repr_pretty_(self, printer, _):
        printer.text(repr(self.data()))

    def assert_only_changed(self, saved, value, new):
        place = next(place for place, piece in enumerate(self.pieces) if piece is value)
        before, after = (
            self.data(self.pieces[:place]),
            self.data(self.pieces[place + 1 :]).removeprefix(b"\xef\xbb\xbf"),
        )
        assert saved.startswith(before) and saved.endswith(after), f"{self.data()}\nbecame\n{saved}"
        written = ast.literal_eval(saved[len(before) : len(saved) - len(after)].decode())
        assert (written, type(written)) == (new, type(new))


@st.composite
def eval_files(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    def some(most, least=0):
        return range(draw(st.integers(least, most)))

    def spelled(value):
        if not isinstance(value, str):
            return repr(value)
        triple = "".join("\n" if char == "\n" else ascii(char)[1:-1].replace('"', '\\"') for char in value)
        return pick(repr(value), ascii(value), f'"""{triple}"""', f"{value[:1]!r} {value[1:]!r}")

    def value(path, strategy, others=None):
        made = Value(path, spelled(draw(strategy)), strategy if others is None else others)
        return pick([made], [made], ["(", made, ")"])

    def group(opener, items, closer):
        first, between, last = pick(
            ("", ", ", ""),
            (" ", " ,", ", "),
            ("\n    ", ",\n    ", ",\n"),
            ("  # (opens\n\t# above, 'this'\n\t", ",  # beside)\n\n\t# above\n\t", ",  # last\n  # below\n"),
            ("", "\n      , ", "\n"),
        )
        inside = [piece for item in items for piece in (between, *item)][1:]
        comma = "," if opener == "(" and len(items) == 1 and "," not in last else ""
        return [opener, first, *inside, comma, last, closer] if items else [opener, closer]

    def sequence(items):
        opener, closer = pick("[]", "()")
        return group(opener, items, closer)

    def first_argument(name, pieces):
        return [pick("", f"{name}=", f"{name} = "), *pieces]

    def example(number):
        at = ("dataset", "examples", number)
        fields = [["'input': ", *value((*at, "input"), texts)]]
        fields += [[f'"id" : "e{number}"']] if with_ids else []
        fields += [['"reference": ', *value((*at, "reference"), data, texts | numbers)] for _ in some(1)]
        fields += [[f'"metadata": {pick(None, {}, {"2": 1.0, "1": [2**70]})}'] for _ in some(1)]
        return group("{", draw(st.permutations(fields)), "}")

    def metric(number):
        at = ("metrics", number)
        name = pick("answer.contains", "answer.exact_match", "ops.latency", "judge.rubric")
        arguments = []
        if name == "answer.contains":
            arguments = [first_argument("text", value((*at, "config", "text"), texts))]
            arguments += [[f"case_sensitive={pick(True, False)}"] for _ in some(1)]
        elif name == "ops.latency":
            arguments = [first_argument("max_ms", value((*at, "config", "maxMs"), st.sampled_from([1, 2.5, 300.0])))]
        elif name == "judge.rubric":
            model = value((*at, "config", "judge", "model"), st.sampled_from(["openai/a", "openai/b"]))
            judge = ["judge=", *group(f"{prefix}judges.llm.rubric(", [first_argument("model", model)], ")")]
            arguments = [first_argument("rubric", value((*at, "config", "rubric"), texts)), judge]
        bound = group(pick(".gate(", ".soft("), [["min=", *value((*at, "threshold", "min"), SHARES)]], ")")
        verdict = pick([], [".soft()"], [".gate(max=None)"], bound, [".soft()", *bound], [*bound, ".gate()"])
        return [*group(f"{prefix}metrics.{name}(", arguments, ")"), *verdict]

    imports, prefix = pick(
        ("from vf_eval_pipeline import datasets, eval_agent, judges, metrics", ""),
        ("from vf_eval_pipeline import (\n  metrics,  # ours\n  judges, eval_agent, datasets)", ""),
        ("import vf_eval_pipeline as vf", "vf."),
    )
    with_ids = pick(True, False)
    examples = first_argument("examples", sequence([example(number) for number in some(3, 1)]))
    optional = [
        ["name=", *value(("name",), st.sampled_from(["One", "a,b", "é"]))],
        ["description = ", *value(("description",), texts)],
        ["repetitions=", *value(("repetitions",), st.integers(1, 3))],
        ["tags=", *sequence([value(("tags", number), texts) for number in some(2)])],
        ["metadata=", *group("{", [["'team': ", *value(("metadata", "team"), data, texts | numbers)]], "}")],
        ["timeout_s=6 * 10"],
    ]
    fields = [
        ["target='agent:geo'"],
        ["dataset=", *group(f"{prefix}datasets.inline(", [examples], ")")],
        ["metrics=", *sequence([metric(number) for number in some(3)])],
        *(each for each in optional if pick(True, False)),
    ]
    pieces = [
        pick("", '"""Naïve."""\n', "# -*- coding: utf-8 -*-\n\f\n"),
        imports,
        pick("\n\nevaluation = ", "\nLIMIT = 'é'; evaluation: object = "),
        *group(f"{prefix}eval_agent(", draw(st.permutations(fields)), ")"),
        pick("", "\n", "  # The end \n\n\ndef helper( x ):\n\treturn x   \n"),
    ]
    return EvalFile(pieces, pick("\n", "\r\n"), pick("utf-8", "utf-8-sig"))
