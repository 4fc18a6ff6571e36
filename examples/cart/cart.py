"""A shopping cart that takes changes on both sides of a partition, and merges them afterwards.

A union of plain item lists would bring removed items back. So every addition has a tag of its own,
and a removal records the tags that it saw: an observed-remove set.
"""
import json
import uuid


class Cart:
    def __init__(self, client, key):
        self.client = client
        self.key = key

    def items(self):
        _, added, _ = self._read()
        return sorted(set(added.values()))

    def add(self, item):
        context, added, removed = self._read()
        added[uuid.uuid4().hex] = item
        self._write(context, added, removed)

    def remove(self, item):
        context, added, removed = self._read()
        removed.update(tag for tag in added if added[tag] == item)
        self._write(context, without(added, removed), removed)

    def _read(self):
        context, *siblings = self.client.execute_command("DGET", self.key)
        added, removed = {}, set()
        for sibling in map(json.loads, siblings):
            added.update(sibling["added"])
            removed.update(sibling["removed"])
        return context, without(added, removed), removed

    def _write(self, context, added, removed):
        # This replaces the siblings that were read. A write that came in between stays beside it,
        # and may hold a removed tag, so those are kept for as long as the cart.
        value = json.dumps({"added": added, "removed": sorted(removed)})
        self.client.execute_command("DPUT", self.key, context, value)


def without(added, removed):
    return {tag: item for tag, item in added.items() if tag not in removed}
