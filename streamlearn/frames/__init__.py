"""The values that travel between the parts. Importing them needs numpy alone; `prepare` needs numba."""

from streamlearn.frames.answers import Answer, Answers
from streamlearn.frames.labels import Label, check_label, plain_label
from streamlearn.frames.stream import Block, Capture, Live, Seekable
from streamlearn.frames.values import Depth, Frame, Sample, Samples, check_frame, check_sample, check_size

__all__ = [
    "Answer",
    "Answers",
    "Block",
    "Capture",
    "Depth",
    "Frame",
    "Label",
    "Live",
    "Sample",
    "Samples",
    "Seekable",
    "check_frame",
    "check_label",
    "check_sample",
    "check_size",
    "plain_label",
]
