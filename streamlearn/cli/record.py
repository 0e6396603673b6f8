"""`streamlearn record ENDPOINT FILE`"""

import argparse
import signal
import sys

from streamlearn.cli.wire_options import add_receiver_arguments, receiver_options
from streamlearn.core.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("endpoint", metavar="ENDPOINT", help="a publisher, such as tcp://127.0.0.1:5555")
    parser.add_argument("file", metavar="FILE", help="the recording; one that exists is continued")
    add_receiver_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from streamlearn.service.recorder import Recorder
    from streamlearn.sources.recording import Recording
    from streamlearn.wire.sockets import check_endpoint

    endpoint = check_endpoint(args.endpoint, args.open or args.keys is not None)  # before a file is made
    with Recording(args.file, write=True) as recording:
        recorder = Recorder(recording, endpoint, _say, **receiver_options(args))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: recorder.stop())
        verb = "continuing" if recording.last_id else "recording to"
        print(printable(f"{verb} {args.file} from {recorder.receiver.endpoints[0]}"), flush=True)
        recorder.run()
    print(
        f"{recorder.written:,} frames written, {recorder.dropped:,} dropped, {recorder.rejected:,} rejected"
    )


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)
