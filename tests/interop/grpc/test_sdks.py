"""The official gRPC SDKs against the graymq binary. Start it with ../run."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import SDKS, Graymq, command_of


@pytest.fixture
def graymq(tmp_path: Path) -> Iterator[Graymq]:
    server = Graymq(tmp_path)
    yield server
    server.close()


@pytest.mark.parametrize("sdk", SDKS)
def test_every_kind_of_message_reaches_both_kinds_of_consumer_of_another_sdk(graymq: Graymq, sdk: str) -> None:
    """All clients sign their calls. Java and Go use TLS."""
    account = json.dumps({"username": "shop", "password": "12345678"})
    graymq.serve("--set=authenticationEnabled=true", f"--set=initAuthenticationUser={account}", "--http-open")
    keys = {"ACCESS_KEY": "shop", "SECRET_KEY": "12345678"}
    other = SDKS[SDKS.index(sdk) - 1]
    consumers = {role: graymq.start(other, role, GROUP=role, TAGS="paid", **keys) for role in ("push", "simple")}
    producer = graymq.start(sdk, "send", **keys)

    kinds = ["plain", "fifo", "timed", "recalled", "commit", "rollback", "undecided"]
    producer.send(*(f"{kind} paid {kind}" for kind in kinds), "plain cancelled filtered", "plain paid flaky")
    at_once = ["commit", "fifo", "flaky", "flaky", "plain"]
    for group, consumer in consumers.items():
        assert set(consumer.bodies(len(at_once))) - {"undecided"} <= set(at_once)
        graymq.command("wait", group, "--drained")

    graymq.command("clock", "advance", "61m")
    for group, consumer in consumers.items():
        consumer.bodies(len(at_once) + 2)
        graymq.command("wait", group, "--drained")
        attempts = consumer.attempts()
        assert sorted(attempt["body"] for attempt in attempts) == [*at_once, "timed", "undecided"]
        assert [attempt["attempt"] for attempt in attempts if attempt["body"] == "flaky"] == [1, 2]
        assert all((it["tag"], it["keys"], it["city"]) == ("paid", ["order-7"], "东莞") for it in attempts)


@pytest.mark.parametrize("sdk", SDKS)
def test_a_fifo_canary_gets_its_lanes_messages_in_order_and_normal_gets_the_rest(graymq: Graymq, sdk: str) -> None:
    graymq.serve("--fifo-group=billing")
    normal, canary = (graymq.start(sdk, "push", lane, GROUP="billing", TAGS="*") for lane in ("normal", "gray"))
    producer = graymq.start("go", "send", "gray")
    graymq.command("wait", "billing", "--members=2")

    early, late = [f"early-{n}" for n in range(40)], [f"late-{n}" for n in range(40)]
    producer.send(*(f"fifo paid {body}" for body in early))
    assert canary.bodies(len(early)) == early
    graymq.command("wait", "billing", "--drained")
    canary.kill()
    producer.send(*(f"fifo paid {body}" for body in late))
    graymq.command("wait", "billing", "--members=1")
    graymq.command("gray", "rollback", "billing")
    assert normal.bodies(len(late)) == late


def test_a_release_moves_a_fifo_group_from_one_sdk_to_another_in_order(graymq: Graymq) -> None:
    graymq.serve("--fifo-group=billing")
    stable = graymq.start("node", "push", GROUP="billing", TAGS="paid")
    producer = graymq.start("go", "send")
    graymq.command("wait", "billing", "--members=1")
    graymq.command("release", "start", "billing")
    # Its new tag makes it the canary, on the same port.
    canary = graymq.start("python", "push", GROUP="billing", TAGS="paid || refunded")
    graymq.command("wait", "billing", "--members=1", "--lane=gray")

    before, during, after = ([f"{stage}-{n}" for n in range(20)] for stage in ("before", "during", "after"))
    producer.send(*(f"fifo paid {body}" for body in before))
    graymq.command("release", "weight", "billing", "100")
    producer.send(*(f"fifo paid {body}" for body in during))
    canary.bodies(1)
    assert stable.bodies(0) == before
    graymq.command("wait", "billing", "--drained")
    graymq.command("release", "finish", "billing")
    producer.send(*(f"fifo refunded {body}" for body in after))
    assert canary.bodies(40) == during + after
    assert stable.bodies(0) == before


def test_a_scenario_runs_an_sdk_as_the_canary_of_a_remoting_build(tmp_path: Path) -> None:
    scenario = f"""
        topics = {{ Orders = 4 }}
        consumers.old = {{ group = "billing", subscribe = {{ Orders = "*" }} }}
        producers.checkout = {{ lane = "gray", command = ["sh", "-c", "echo plain paid flaky | $GO_SHOP send"] }}
        steps = [
          {{ start = ["old", "canary"] }},
          {{ send = {{ name = "plain", topic = "Orders", count = 8 }} }},
          {{ run = "checkout" }},
          {{ expect.got = {{ old = "plain", canary = "checkout" }} }},
          {{ stop = "canary" }},
          {{ rollback = {{}} }},
          {{ send = {{ name = "late", topic = "Orders", count = 8, lane = "gray" }} }},
          {{ expect.got = {{ old = ["plain", "late"], canary = "checkout" }} }},
        ]
        [consumers.canary]
        group = "billing"
        lane = "gray"
        command = {json.dumps(command_of("go", "push"))}
        env = {{ GROUP = "billing", TAGS = "*" }}
    """
    (tmp_path / "canary.toml").write_text(scenario)
    subprocess.run([os.environ["GRAYMQ_BIN"], "test", tmp_path / "canary.toml"], check=True)
