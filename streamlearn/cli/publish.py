"""`streamlearn publish SOURCE`"""

import argparse
import signal

from streamlearn.cli.source_options import add_source_arguments, source_from
from streamlearn.cli.wire_options import add_access_arguments
from streamlearn.core.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser)
    parser.add_argument(
        "--bind",
        default="tcp://127.0.0.1:5555",
        metavar="ENDPOINT",
        help="where learners connect; port * takes a free one (default: %(default)s)",
    )
    parser.add_argument("--name", default="", help="what learners call this camera (default: its endpoint)")
    add_access_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from streamlearn.frames import Seekable
    from streamlearn.sources.playing import Player
    from streamlearn.wire.publisher import Publisher

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with Publisher(args.bind, name=args.name, keys=args.keys, open=args.open) as publisher:
            source = source_from(args)
            what = f"{len(source):,} samples" if isinstance(source, Seekable) else "live frames"
            print(printable(f"serving {what} on {publisher.endpoint}"), flush=True)
            if (
                isinstance(source, Player)
                and not source.loop
                and not publisher.wait_for_learners(timeout=0.5)
            ):
                print("waiting for a learner before playing", flush=True)
                publisher.wait_for_learners()
            publisher.serve(source)
    except KeyboardInterrupt:
        return
