"""The service under test, on the official gRPC SDK. It knows nothing of graymq."""

import rocketmq as mq


class Billing(mq.MessageListener):
    def __init__(self, endpoints: str) -> None:
        self.billed: set[str] = set()
        configuration = mq.ClientConfiguration(endpoints, mq.Credentials(), request_timeout=30)
        self._consumer = mq.PushConsumer(configuration, "billing", self, {"Orders": mq.FilterExpression()})

    def __enter__(self) -> "Billing":
        self._consumer.startup()
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.shutdown()

    def consume(self, message: mq.Message) -> mq.ConsumeResult:
        order = message.body.decode()
        if not order.startswith("order"):
            return mq.ConsumeResult.FAILURE
        self.billed.add(order)
        return mq.ConsumeResult.SUCCESS
