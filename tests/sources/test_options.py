import argparse

import pytest

import streamlearn as sl
from streamlearn.cli.source_options import add_source_arguments, source_from


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ([], {}),
        (["--shuffle", "--limit", "9"], {"shuffle": 0, "limit": 9}),
        (["--classes", "1, 7", "--shuffle", "3"], {"classes": [1, 7], "shuffle": 3}),
        (["--pairs", "rotation", "--limit", "9"], {"pairs": "rotation", "limit": 9}),
        (["--pairs", "rotated+blurred,different"], {"pairs": ["rotated+blurred", "different"]}),
    ],
)
def test_options_give_the_source_that_python_gives(words, options):
    parser = argparse.ArgumentParser()
    add_source_arguments(parser)
    source = source_from(parser.parse_args(["digits", *words]))
    assert source.stream_id == sl.open_source("digits", **options).stream_id
