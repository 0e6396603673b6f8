"""`streamlearn keys DIR`"""

import argparse

from streamlearn.core.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="gets a folder for each node; run again to add nodes")
    for role in ("publisher", "learner"):
        parser.add_argument(
            f"--{role}",
            action="append",
            default=[],
            metavar="NAME",
            help=f"add a {role} (repeatable; with neither option, one of each is made)",
        )


def run(args: argparse.Namespace) -> None:
    from streamlearn.wire.keys import make_keys

    names = (args.publisher, args.learner) if args.publisher or args.learner else (["publisher"], ["learner"])
    for node in make_keys(args.folder, *names):
        print(printable(f"made {node}"))
    print("Copy each node's folder to its machine, privately, and name it there with --keys.")
    print("A node talks only to the peers under its allowed/ folder: after adding nodes, copy that again.")
