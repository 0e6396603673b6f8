"""`python -m streamlearn` is the `streamlearn` command."""

from streamlearn.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
