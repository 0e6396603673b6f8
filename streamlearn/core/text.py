"""Users' words, made safe to show."""


def printable(value: object, keep: str = "\n") -> str:
    """Text with its control characters spelled out, so that a label can neither drive a terminal nor hide."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in str(value))
