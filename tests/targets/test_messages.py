"""The message model. Vendors' shapes are built from, or checked against, their SDKs' own types."""

import base64
import json

import pytest
from pydantic import TypeAdapter

from vf_eval_pipeline import EvalError
from vf_eval_pipeline.messages import Media, input_messages
from vf_eval_pipeline.messages.for_pydantic_ai import history_of, prompt_of, read_message
from vf_eval_pipeline.messages.writing import as_ag_ui, as_chat, as_responses

BYTES = b"\x89PNG\xff\xfe\xfd\xfb"
DATA = base64.b64encode(BYTES).decode()
PNG, PDF = f"data:image/png;base64,{DATA}", f"data:application/pdf;base64,{DATA}"


def checked(kind, part):
    TypeAdapter(kind).validate_python(part)
    return part


def vendors_parts():
    from anthropic.types import DocumentBlockParam, ImageBlockParam
    from langchain_core.messages import content
    from openai.types.chat import ChatCompletionContentPartParam as Chat
    from openai.types.responses import ResponseInputContentParam as Responses

    ag_ui, gemini = pytest.importorskip("ag_ui.core"), pytest.importorskip("google.genai.types")
    source = {"type": "base64", "data": DATA}
    return {
        "image/png": [
            checked(Chat, {"type": "image_url", "image_url": {"url": PNG}}),
            checked(Responses, {"type": "input_image", "image_url": PNG, "detail": "auto"}),
            checked(ImageBlockParam, {"type": "image", "source": {**source, "media_type": "image/png"}}),
            content.create_image_block(base64=DATA, mime_type="image/png"),
            ag_ui.ImagePart(source=ag_ui.DataSource(value=DATA, mime_type="image/png")).model_dump(by_alias=True),
            gemini.Part.from_bytes(data=BYTES, mime_type="image/png"),
            gemini.Part.from_bytes(data=BYTES, mime_type="image/png").model_dump(mode="json", by_alias=True),
            {"image": {"format": "png", "source": {"bytes": BYTES}}},
        ],
        "application/pdf": [
            checked(Chat, {"type": "file", "file": {"file_data": PDF, "filename": "a.pdf"}}),
            checked(Responses, {"type": "input_file", "file_data": DATA, "filename": "a.pdf"}),
            checked(DocumentBlockParam, {"type": "document", "source": {**source, "media_type": "application/pdf"}}),
            content.create_file_block(base64=DATA, mime_type="application/pdf"),
        ],
        "audio/wav": [checked(Chat, {"type": "input_audio", "input_audio": {"data": DATA, "format": "wav"}})],
    }


def test_each_vendors_file_reads_the_same_and_survives_every_way_of_writing_it():
    pytest.importorskip("langchain_core")
    for media_type, parts in vendors_parts().items():
        for part in parts:
            messages = input_messages([{"role": "user", "content": [part]}])
            again = [input_messages(write(messages)) for write in (as_chat, as_responses, as_ag_ui)]
            for [message] in (messages, *again, read_message(*history_of(messages))):
                assert [(media.media_type, media.data) for media in message.parts] == [(media_type, DATA)], part


def test_a_history_without_ids_is_written_as_each_api_types_it():
    from openai.types.chat import ChatCompletionMessageParam
    from openai.types.responses import ResponseInputItemParam

    messages = input_messages(
        [
            {"role": "user", "content": "Where is it?"},
            {"role": "assistant", "content": None, "function_call": {"name": "find", "arguments": '{"id": 1}'}},
            {"role": "function", "name": "find", "content": "Paris"},
        ]
    )
    _, asked, answered = checked(list[ChatCompletionMessageParam], as_chat(messages))
    assert asked["tool_calls"][0]["id"] == answered["tool_call_id"]
    _, asked, answered = checked(list[ResponseInputItemParam], as_responses(messages))
    assert (asked["call_id"], json.loads(asked["arguments"])) == (answered["call_id"], {"id": 1})
    _, asked, answered = TypeAdapter(list[pytest.importorskip("ag_ui.core").Message]).validate_python(
        as_ag_ui(messages)
    )
    assert asked.tool_calls[0].id == answered.tool_call_id


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ({"question": "Why?"}, [("user", "Why?")]),
        ({"question": "Why?", "context": "Rain."}, [("user", '{"question":"Why?","context":"Rain."}')]),
        ({"role": "user", "content": "Why?"}, [("user", "Why?")]),
        ([{"role": "user", "name": "Ann"}], [("user", '[{"role":"user","name":"Ann"}]')]),
        (
            [{"type": "document", "url": "https://a.test", "text": "Rain."}],
            [("user", '[{"type":"document","url":"https://a.test","text":"Rain."}]')],
        ),
        ({"type": "file", "size": 3}, [("user", '{"type":"file","size":3}')]),
        (
            {"system": "Be brief.", "messages": [{"role": "user", "content": "Why?"}], "context": "Rain."},
            [("system", "Be brief."), ("user", '{"context":"Rain."}\n\nWhy?')],
        ),
    ],
)
def test_all_of_an_input_is_in_its_messages(value, said):
    assert [(message.role, message.text) for message in input_messages(value)] == said


def test_files_inside_an_object_are_attached_and_named_in_its_json():
    value = {"question": "Same?", "scan": PNG, "images": ["https://example.test/a"], "page": "https://example.test/b"}
    [message] = input_messages(value)
    assert json.loads(message.text) == value | {"scan": "[image 1]", "images": ["[image 2: https://example.test/a]"]}
    assert message.parts[1:] == [Media("image", DATA, media_type="image/png"), Media("image", url=value["images"][0])]
    text, image = prompt_of(
        {"input": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": PNG}}]}]}
    )
    assert (json.loads(text)["input"][0]["content"], image.data) == (["[image 1]"], BYTES)


@pytest.mark.parametrize(
    ("part", "named"),
    [
        ({"type": "hologram", "beam": 1}, '"hologram"'),
        ({"type": "image_url", "image_url": {"url": "cats/1.png"}}, "cats/1.png"),
        ({"type": "image_url", "image_url": {}}, "no data"),
        ({"type": "image_url", "image_url": 7}, "malformed"),
        ({"type": "input_file", "file_data": DATA}, "what its data is"),
        (7, '"int"'),
    ],
)
def test_a_part_that_is_not_understood_is_named(part, named):
    with pytest.raises(EvalError, match=named):
        input_messages([{"role": "user", "content": [part]}])
