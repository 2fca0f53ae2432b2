// A consumer that a test steers request by request, so that it can lag and fail.

import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { connect } from "node:net";

const UPDATE_CONSUMER_OFFSET = 15;
const HEART_BEAT = 34;
const CONSUMER_SEND_MSG_BACK = 36;
const IS_REPLY = 1;
const GROUP = "Billing";
const TOPIC = "Orders";

/** Connects to a broker, and returns a function that makes a request which must succeed. */
function open(t, address) {
  const [host, port] = address.split(":");
  const socket = connect(Number(port), host);
  t.after(() => socket.destroy());
  const replies = new EventEmitter();
  // The broker may be killed first when the test ends.
  socket.on("error", (error) => replies.listenerCount("error") > 0 && replies.emit("error", error));
  let unread = Buffer.alloc(0);
  socket.on("data", (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= 4 && unread.length >= 4 + unread.readUInt32BE(0)) {
      const header = JSON.parse(unread.subarray(8, 8 + unread.readUInt32BE(4)));
      if (header.flag & IS_REPLY) replies.emit(String(header.opaque), header);
      unread = unread.subarray(4 + unread.readUInt32BE(0));
    }
  });
  let opaque = 0;
  return async (code, extFields, body = "") => {
    opaque += 1;
    const header = JSON.stringify({ code, opaque, flag: 0, language: "JAVA", extFields });
    const frame = Buffer.concat([Buffer.alloc(8), Buffer.from(header + body)]);
    frame.writeUInt32BE(frame.length - 4, 0);
    frame.writeUInt32BE(Buffer.byteLength(header), 4);
    socket.write(frame);
    const [reply] = await once(replies, String(opaque));
    assert.equal(reply.code, 0, reply.remark);
  };
}

export async function joinGroup(t, address, client) {
  const request = open(t, address);
  const subscription = { topic: TOPIC, subString: "*", expressionType: "TAG", subVersion: 1 };
  const consumer = { groupName: GROUP, subscriptionDataSet: [subscription] };
  await request(HEART_BEAT, {}, JSON.stringify({ clientID: client, consumerDataSet: [consumer] }));

  const commit = (offset) =>
    request(UPDATE_CONSUMER_OFFSET, {
      consumerGroup: GROUP,
      topic: TOPIC,
      queueId: "0",
      commitOffset: String(offset),
    });
  /** Like a real client, it commits a message after it has sent it back. */
  const sendBack = async (message, delayLevel) => {
    const offset = String(BigInt(`0x${message.offset_id.slice(-16)}`));
    await request(CONSUMER_SEND_MSG_BACK, { group: GROUP, offset, delayLevel });
    await commit(message.offset + 1);
  };
  return {
    commit,
    retryInTwoHours: (message) => sendBack(message, "18"),
    giveUp: (message) => sendBack(message, "-1"),
  };
}
