"""The Python SDK's program. ../README.md says what it does."""

import json
import os
import sys
import threading
import time

import rocketmq as mq
from rocketmq.v5.util import Misc

TOPIC = "Orders"

# The SDK would learn its own address by connecting a socket to a public one.
Misc.get_local_ip = staticmethod(lambda: "127.0.0.1")


class Committer(mq.TransactionChecker):
    def check(self, message: mq.Message) -> mq.TransactionResolution:
        return mq.TransactionResolution.COMMIT


class Listener(mq.MessageListener):
    def consume(self, message: mq.Message) -> mq.ConsumeResult:
        return mq.ConsumeResult.SUCCESS if handle(message) else mq.ConsumeResult.FAILURE


def say(line: str) -> None:
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def handle(message: mq.Message) -> bool:
    body, attempt = message.body.decode(), message.delivery_attempt
    seen = {"tag": message.tag, "keys": list(message.keys), "city": message.properties.get("city")}
    say(json.dumps({"body": body, "attempt": attempt, **seen}))
    return bool(body != "flaky" or attempt > 1)


def send(producer: mq.Producer, kind: str, tag: str, body: str) -> None:
    message = mq.Message()
    message.topic, message.tag, message.body, message.keys = TOPIC, tag, body.encode(), "order-7"
    message.add_property("city", "东莞")
    if kind == "fifo":
        message.message_group = "customer-1"
    if kind in ("timed", "recalled"):
        message.delivery_timestamp = int(time.time()) + 3600
    if kind in ("commit", "rollback", "undecided"):
        transaction = producer.begin_transaction()
        producer.send(message, transaction)
        if kind == "commit":
            transaction.commit()
        if kind == "rollback":
            transaction.rollback()
        return
    receipt = producer.send(message)
    if kind == "recalled":
        producer.recall_message(TOPIC, receipt.recall_handle)


def main(role: str) -> None:
    credentials = mq.Credentials(os.getenv("ACCESS_KEY"), os.getenv("SECRET_KEY"))
    configuration = mq.ClientConfiguration(os.environ["ROCKETMQ_ENDPOINTS"], credentials, request_timeout=30)
    if role == "send":
        producer = mq.Producer(configuration, [TOPIC], checker=Committer())
        producer.startup()
        for line in sys.stdin:
            send(producer, *line.split())
            say("sent")
        producer.shutdown()
        return
    group, subscriptions = os.environ["GROUP"], {TOPIC: mq.FilterExpression(os.environ["TAGS"])}
    if role == "push":
        mq.PushConsumer(configuration, group, Listener(), subscriptions).startup()
        threading.Event().wait()
    consumer = mq.SimpleConsumer(configuration, group, subscriptions, 5)
    consumer.startup()
    while True:
        for message in consumer.receive(16, 12 * 3600):
            if handle(message):
                consumer.ack(message)
            else:
                consumer.change_invisible_duration(message, 1)


if __name__ == "__main__":
    main(sys.argv[1])
