"""A Redis-protocol client, and the numbered keys that every system is loaded with."""

import contextlib
import socket

from .processes import LOOPBACK, PATIENCE_SECONDS, Failure

VALUE_BYTES = 100
BATCH_KEYS = 128
OK = b"+OK\r\n"


class Refusal(Failure):
    """An error reply."""


def key_of(number):
    """As redis-benchmark names them."""
    return b"key:%012d" % number


def value_of(number):
    return b"%0100d" % number


def set_requests(numbers):
    form = b"*3\r\n$3\r\nSET\r\n$16\r\nkey:%012d\r\n$100\r\n%0100d\r\n"
    return b"".join([form % (number, number) for number in numbers])


class Connection:
    """To a port on loopback, or to the path of a Unix socket."""

    def __init__(self, address):
        is_port = isinstance(address, int)
        self.socket = socket.socket(socket.AF_INET if is_port else socket.AF_UNIX)
        try:
            # With a timeout, a Unix socket's full backlog would be an error and not a wait.
            self.socket.connect((LOOPBACK, address) if is_port else str(address))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(PATIENCE_SECONDS)
        self._input = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._input.close()
        self.socket.close()

    def call(self, *words):
        parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
        body = b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)
        self.socket.sendall(b"*%d\r\n%s" % (len(parts), body))
        return self.reply()

    def reply(self):
        line = self._input.readline()
        if not line:
            raise ConnectionResetError("the server closed the connection")
        kind, rest = line[:1], line[1:-2]
        if kind == b"-":
            raise Refusal(rest.decode(errors="replace"))
        if kind == b"+":
            return rest
        number = int(rest)
        if kind == b":":
            return number
        if number < 0:
            return None
        if kind == b"$":
            return self._input.read(number + 2)[:-2]
        return [self.reply() for _ in range(number)]

    def expect_oks(self, count):
        if not self._input.peek(1).startswith(OK * count):
            for _ in range(count):
                self.reply()
        else:
            self._input.read(len(OK) * count)


def call(address, *words):
    with Connection(address) as connection:
        return connection.call(*words)


def _batches(shares):
    """`shares` pairs addresses with key numbers. Yields a batch for each connection at a time."""
    with contextlib.ExitStack() as stack:
        lanes = [(stack.enter_context(Connection(address)), keys) for address, keys in shares]
        for at in range(0, max(len(keys) for _, keys in lanes), BATCH_KEYS):
            yield [(lane, keys[at : at + BATCH_KEYS]) for lane, keys in lanes if at < len(keys)]


def load(shares):
    for batches in _batches(shares):
        for connection, numbers in batches:
            connection.socket.sendall(set_requests(numbers))
        for connection, numbers in batches:
            connection.expect_oks(len(numbers))


def count_wrong(shares):
    """How many of the keys lack the value that `load` gives them."""
    form = b"*2\r\n$3\r\nGET\r\n$16\r\nkey:%012d\r\n"
    wrong = 0
    for batches in _batches(shares):
        for connection, numbers in batches:
            connection.socket.sendall(b"".join([form % number for number in numbers]))
        for connection, numbers in batches:
            wrong += sum(connection.reply() != value_of(number) for number in numbers)
    return wrong
