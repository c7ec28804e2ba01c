"""Records of agents that never ran."""

import json

import msgpack


def heartbeat(stream: int, number: int, received: int, **news: object) -> bytes:
    """Of the agent `node-<stream>`."""
    payload = json.dumps({"agent": f"node-{stream}", **news}).encode()
    fields = {"id": f"{stream:032x}-{number}", "type": "metricsd_heartbeat", "received_time": received}
    return bytes(msgpack.packb({"v": 1, **fields, "payload": payload}))


def spot_nodes(count: int, received: int) -> list[bytes]:
    """All stopped cleanly, but the last lost its first event."""
    return [heartbeat(node, int(node == count - 1), received, sealed=True) for node in range(count)]
