"""Prints each verdict once, also those given while it was away. Usage: python consumer.py HOST PORT"""

import json
import sys

from paho.mqtt import subscribe

seen = set()


def show(_client, _data, message):
    event = json.loads(message.payload)
    if event["id"] not in seen:
        seen.add(event["id"])
        print(event["time"], event["bay"], event["class"], "(test)" if event["test"] else "", flush=True)


session = {"client_id": "example-consumer", "clean_session": False}
subscribe.callback(show, "faultwatch/bay/+/fault", 1, hostname=sys.argv[1], port=int(sys.argv[2]), **session)
