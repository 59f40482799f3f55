"""One model of messages, for inputs, outputs and transcripts.

`reading` turns each vendor's shape into it, and `writing` and `for_pydantic_ai` turn it into what a framework takes.
A part that is not understood is an error that names it.
"""

from vf_eval_pipeline.messages.inputs import input_messages, split_media
from vf_eval_pipeline.messages.model import Media, Message, Part
from vf_eval_pipeline.messages.reading import read_messages

__all__ = ["Media", "Message", "Part", "input_messages", "read_messages", "split_media"]
