// The Node.js SDK's program. ../README.md says what it does.

import { createInterface } from "node:readline";

import mq from "rocketmq-client-nodejs";
import definitions from "rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb.js";

const TOPIC = "Orders";
const HOUR = 3_600_000;
const { ROCKETMQ_ENDPOINTS = "", GROUP = "", TAGS = "", ACCESS_KEY, SECRET_KEY = "" } = process.env;

const client = {
  endpoints: ROCKETMQ_ENDPOINTS,
  namespace: "",
  requestTimeout: 30_000,
  sessionCredentials: ACCESS_KEY ? { accessKey: ACCESS_KEY, accessSecret: SECRET_KEY } : undefined,
};
const member = { ...client, consumerGroup: GROUP, subscriptions: new Map([[TOPIC, TAGS]]) };

/** @param {mq.MessageView} message */
function handle({ body, deliveryAttempt: attempt, tag, keys, properties }) {
  console.log(
    JSON.stringify({ body: String(body), attempt, tag, keys, city: properties.get("city") }),
  );
  return String(body) !== "flaky" || attempt !== 1;
}

/**
 * @param {mq.Producer} producer
 * @param {string[]} words
 */
async function sendOne(producer, [kind, tag, body]) {
  const message = {
    topic: TOPIC,
    tag,
    body: Buffer.from(body),
    keys: ["order-7"],
    properties: new Map([["city", "东莞"]]),
    messageGroup: kind === "fifo" ? "customer-1" : undefined,
    deliveryTimestamp: ["timed", "recalled"].includes(kind)
      ? new Date(Date.now() + HOUR)
      : undefined,
  };
  if (["commit", "rollback", "undecided"].includes(kind)) {
    const transaction = producer.beginTransaction();
    await producer.send(message, transaction);
    if (kind === "commit") await transaction.commit();
    if (kind === "rollback") await transaction.rollback();
    return;
  }
  const receipt = await producer.send(message);
  if (kind === "recalled") await producer.recallMessage(TOPIC, receipt.recallHandle);
}

async function send() {
  const checker = { check: async () => definitions.TransactionResolution.COMMIT };
  const producer = new mq.Producer({ ...client, topics: [TOPIC], checker });
  await producer.startup();
  for await (const line of createInterface({ input: process.stdin })) {
    await sendOne(producer, line.split(" "));
    console.log("sent");
  }
  await producer.shutdown();
}

async function push() {
  /** @param {mq.MessageView} message */
  const consume = async (message) =>
    handle(message) ? mq.ConsumeResult.SUCCESS : mq.ConsumeResult.FAILURE;
  await new mq.PushConsumer({ ...member, messageListener: { consume } }).startup();
}

async function simple() {
  const consumer = new mq.SimpleConsumer({ ...member, awaitDuration: 5000 });
  await consumer.startup();
  for (;;) {
    for (const message of await consumer.receive(16, 12 * HOUR)) {
      await (handle(message)
        ? consumer.ack(message)
        : consumer.changeInvisibleDuration(message, 1000));
    }
  }
}

const role = process.argv[2];
await (role === "send" ? send() : role === "push" ? push() : simple());
