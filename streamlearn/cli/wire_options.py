"""The options of the commands that use the wire."""

import argparse
from typing import Any


def add_access_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the two ways to use an address beyond loopback."""
    add = parser.add_argument_group("beyond this machine").add_argument
    add("--keys", metavar="DIR", help="encrypt, and talk to listed peers alone (see `streamlearn keys`)")
    add("--open", action="store_true", help="use no keys: anyone on the network can read frames and teach")


def add_receiver_arguments(parser: argparse.ArgumentParser) -> None:
    """Add what `receiver_options` reads."""
    add = parser.add_argument_group("imagezmq senders").add_argument
    add("--imagezmq", action="store_true", help="listen on ENDPOINT as an imagezmq hub does (REQ/REP)")
    add("--pub-sub", action="store_true", help="connect to imagezmq senders that have REQ_REP=False")
    add(
        "--units-per-metre",
        "--units-per-meter",
        type=float,
        metavar="N",
        help="read their 16-bit and float frames as depth: 1000 for millimetres",
    )
    add_access_arguments(parser)


def receiver_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `Receiver`."""
    protocol = "imagezmq-pubsub" if args.pub_sub else "imagezmq" if args.imagezmq else "streamlearn"
    return {
        "protocol": protocol,
        "keys": args.keys,
        "open": args.open,
        "units_per_metre": args.units_per_metre,
    }
