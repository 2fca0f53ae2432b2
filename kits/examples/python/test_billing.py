import pytest
from billing import Billing
from graymq import Broker

pytestmark = pytest.mark.graymq(topics=["Orders"], groups=["billing"])


def test_a_bad_order_is_retried_and_then_given_up(graymq: Broker) -> None:
    with Billing(graymq.grpc_endpoints()):
        graymq.await_members("billing", 1)
        graymq.send("Orders", "garbage")
        [dead] = graymq.retry_until_dead_letters("billing")
    assert dead.body == b"garbage"


def test_a_canary_is_released_and_no_order_is_lost(graymq: Broker) -> None:
    with Billing(graymq.grpc_endpoints()) as stable:
        graymq.await_members("billing", 1)
        graymq.start_release("billing", 50)
        with Billing(graymq.grpc_endpoints("gray")) as canary:
            graymq.await_members("billing", 1, lane="gray")
            for n in range(100):
                graymq.send("Orders", f"order {n}", key=f"user-{n}")
            graymq.await_drained("billing")
            graymq.await_verdict("billing", "healthy")
            graymq.finish_release("billing")
    assert len(stable.billed | canary.billed) == 100
