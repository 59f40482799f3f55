from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vf_eval_pipeline import Store
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.store.journal import Journal
from vf_eval_pipeline.store.tables import EXECUTIONS, ExecutionRow

SCRAPS = st.sampled_from([b"", b"{}", b"null", b"[1]", b'{"position":"x"}', b"\0\0\0", b'"'])


def line(n):
    return encode(
        ExecutionRow(n, 1, 0, 1.0, '{"text":"é"}', True, example_id=f"e{n}", content_hash="h", output_text="é")
    )


@settings(suppress_health_check=list(HealthCheck))
@given(st.lists(st.none() | st.integers(0, len(line(0)) - 1) | SCRAPS | st.binary(max_size=20), max_size=12))
def test_whole_lines_survive_whatever_lies_between_them(tmp_path_factory, damage):
    """None leaves a line whole, a number cuts it there, and bytes replace it."""
    folder = tmp_path_factory.mktemp("journal")
    store = Store(folder / "store")
    shared = {"run_id": "run", "eval_id": "eval:x", "model": None, "source_run_id": None}
    lines = [how if isinstance(how, bytes) else line(n)[:how] for n, how in enumerate(damage)]
    (folder / "executions-1.jsonl").write_bytes(b"".join(text + b"\n" for text in lines))
    store.create()
    Journal(store.files, EXECUTIONS, shared, folder).recover()
    kept = store.fetch("SELECT position, output_text FROM executions ORDER BY 1")
    assert kept == [{"position": n, "output_text": "é"} for n, how in enumerate(damage) if how is None]
