import contextlib
import tempfile

import pytest

from streamlearn.wire.publisher import Publisher, UndeliveredError
from streamlearn.wire.receiver import Receiver
from tests.wire.helpers import ANY_PORT, start


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def ipc(stack):
    """An endpoint that no other test can take while its listener is down. tmp_path may be too long."""
    return f"ipc://{stack.enter_context(tempfile.TemporaryDirectory())}/s"


@pytest.fixture
def publish(stack):
    def close(publisher):
        with contextlib.suppress(UndeliveredError):
            publisher.close(0)

    def publish(source=None, endpoint=ANY_PORT, **options):
        publisher = Publisher(endpoint, **options)
        stack.callback(close, publisher)
        if source is not None:
            publisher.serve(source, background=True)
        return publisher

    return publish


@pytest.fixture
def receive(stack):
    return lambda *arguments, **options: stack.enter_context(Receiver(*arguments, **options))


@pytest.fixture
def spawn(stack):
    def spawn(*arguments):
        process = stack.enter_context(start(*arguments))
        stack.callback(process.kill)
        return process

    return spawn
