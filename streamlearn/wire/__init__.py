"""The protocol and its sockets."""
