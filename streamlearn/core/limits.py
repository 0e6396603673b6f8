"""The sizes past which input is refused, before anything is allocated for it."""

from streamlearn.core.errors import LimitError

MAX_PIXELS = 60_000_000  # in one frame; phone cameras reach 50 million
MAX_FRAME_BYTES = 256 * 2**20
MAX_HEADER_BYTES = 64 * 2**10  # of one message on the wire
MAX_MESSAGE_PARTS = 257  # a header and 256 arrays
MAX_LABEL_CHARACTERS = 256
MAX_CLASSES = 10_000
MAX_SAMPLES = 20_000_000  # in an IDX file or a stream of pairs
MAX_IDX_BYTES = 4 * 2**30
MAX_SCENARIO_BYTES = 256 * 2**10
MAX_LIST_BYTES = 256 * 2**20  # a list of the frames in one part of a split
MAX_POOL_BYTES = 8 * 2**30  # a scenario's frames, at its resolution
MAX_RUNS = 100_000  # a scenario's learners, times settings, times seeds
MAX_TESTS = 1000  # a scenario's tasks, its test sets, and the tests in one task
MAX_MODEL_BYTES = 4 * 2**30


def check_model_bytes(size: float, cause: str) -> None:
    """Refuse a model that would need `size` bytes because of `cause`."""
    if size > MAX_MODEL_BYTES:
        raise LimitError(
            f"{cause} would need {size / 2**30:,.1f} GiB; a model may take {MAX_MODEL_BYTES // 2**30} GiB"
        )
