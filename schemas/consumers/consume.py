"""Prints a topic's events as JSON lines: python consume.py BROKERS TOPIC

Needs: pip install confluent-kafka cramjam msgpack
"""

import json
import sys

import cramjam
import msgpack
from confluent_kafka import Consumer

DECOMPRESS = {
    "none": bytes,
    "snappy": cramjam.snappy.decompress_raw,
    "zstd": cramjam.zstd.decompress,
    "lz4": cramjam.lz4.decompress,
    "gzip": cramjam.gzip.decompress,
}

brokers, topic = sys.argv[1:]
consumer = Consumer(
    {"bootstrap.servers": brokers, "group.id": "example-python", "auto.offset.reset": "earliest"}
)
consumer.subscribe([topic])
while True:
    message = consumer.poll()
    if message.error():
        print(message.error(), file=sys.stderr)
        continue
    event = msgpack.unpackb(message.value())
    if event["v"] != 1:
        sys.exit(f"unknown record version {event['v']}")
    if event["type"] == "metricsd_heartbeat":
        continue
    payload = bytes(DECOMPRESS[event["compression"]](event["payload"]))
    event["payload"] = (
        msgpack.unpackb(payload) if event["format"] == "msgpack" else payload.decode(errors="replace")
    )
    print(json.dumps(event, default=repr), flush=True)
