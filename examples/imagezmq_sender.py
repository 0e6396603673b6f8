"""Send a camera to `streamlearn learn --imagezmq`, and carry on when the hub restarts.

    python imagezmq_sender.py tcp://127.0.0.1:5555 --name door --label empty

It needs only imagezmq and OpenCV. A plain `ImageSender` waits for ever for a reply that a dead hub will never
send, so this one gives up after a while, makes a new socket and sends again.
"""

import argparse
import json
import secrets
import sys

import cv2
import imagezmq
import zmq


class PatientSender:
    """An imagezmq REQ/REP sender. A labelled frame is sent until the hub has it; the hub learns it once."""

    def __init__(self, hub, name, timeout=3.0):
        self.hub, self.name, self.timeout = hub, name, timeout
        self._connect()

    def _connect(self):
        self._sender = imagezmq.ImageSender(connect_to=self.hub)
        self._sender.zmq_socket.linger = 0
        self._sender.zmq_socket.rcvtimeo = self._sender.zmq_socket.sndtimeo = int(1000 * self.timeout)

    def send(self, bgr, label=None):
        """The hub's verdict as a dict, or None if an unlabelled frame got no reply and is stale by now."""
        msg = {"name": self.name, "label": label, "id": secrets.randbits(61)}
        while True:
            try:
                reply = self._sender.send_image(msg, bgr)
                return {} if reply == b"OK" else json.loads(reply)
            except zmq.Again:
                print(f"waiting for the hub at {self.hub}", file=sys.stderr)
                self.close()
                self._connect()
                if label is None:
                    return None

    def close(self):
        self._sender.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("hub", help="such as tcp://127.0.0.1:5555")
    parser.add_argument("--camera", default="0", help="a camera's number, a video file or a stream URL")
    parser.add_argument("--name", default="camera")
    parser.add_argument("--label", help="teach every frame as this class")
    args = parser.parse_args()
    camera = cv2.VideoCapture(int(args.camera) if args.camera.isdecimal() else args.camera)
    if not camera.isOpened():
        sys.exit(f"cannot open the camera {args.camera}")
    sender = PatientSender(args.hub, args.name)
    try:
        while (frame := camera.read()[1]) is not None:
            print(sender.send(frame, args.label), flush=True)
    except KeyboardInterrupt:
        pass
    finally:
        sender.close()
        camera.release()


if __name__ == "__main__":
    main()
