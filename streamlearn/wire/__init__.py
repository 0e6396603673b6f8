"""Frames over ZeroMQ. The codecs and the feeds do no I/O; the publisher and the links own the sockets."""
