"""Clients that write as fast as their sockets take it, and never wait for a reply."""

import contextlib
import selectors
import time

from . import resp
from .processes import PATIENCE_SECONDS, Failure

WATCH_SECONDS = 0.25


class Writer:
    def __init__(self, connection, numbers):
        self.socket = connection.socket
        self.socket.setblocking(False)
        self.numbers = numbers
        self.unsent = memoryview(resp.set_requests(numbers))
        self.replies = bytearray()
        self.unanswered = len(numbers)

    def send(self):
        self.unsent = self.unsent[self.socket.send(self.unsent) :]

    def receive(self):
        if not (more := self.socket.recv(1 << 20)):
            raise Failure("a connection was closed under overload")
        self.replies += more
        self.unanswered -= more.count(b"\n")

    def acknowledged(self):
        replies = bytes(self.replies).splitlines(keepends=True)
        return [number for number, reply in zip(self.numbers, replies) if reply == resp.OK]


def flood(address, keys, clients, watch):
    """Writes each key once, calling `watch` now and then. Returns those that got an OK."""
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        writers = [
            Writer(stack.enter_context(resp.Connection(address)), range(first, keys, clients))
            for first in range(min(clients, keys))
        ]
        for writer in writers:
            selector.register(writer.socket, selectors.EVENT_READ | selectors.EVENT_WRITE, writer)
        watch_at = 0
        while selector.get_map():
            if not (ready := selector.select(PATIENCE_SECONDS)):
                raise Failure("the cluster stopped answering under overload")
            for key, events in ready:
                writer = key.data
                if events & selectors.EVENT_WRITE:
                    writer.send()
                    if not writer.unsent:
                        selector.modify(writer.socket, selectors.EVENT_READ, writer)
                if events & selectors.EVENT_READ:
                    writer.receive()
                    if not writer.unanswered:
                        selector.unregister(writer.socket)
                if time.monotonic() >= watch_at:
                    watch()
                    watch_at = time.monotonic() + WATCH_SECONDS
        watch()
    return [number for writer in writers for number in writer.acknowledged()]
