// Browsing, explaining, sending and resending messages.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, test } from "node:test";

import { launchBrowser, openTab, startBroker } from "./rig.js";
import { confirm, press, sees, shows, visit } from "./steps.js";

const browser = await launchBrowser();
after(() => browser.close());

const RETRIES = "/topics/%25RETRY%25Billing/messages";

test("Details tells a failed message from a committed one", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders:1");
  const member = await broker.join("old");
  await broker.send({ body: "consumed" });
  await member.giveUp(await broker.send({ body: "given up" }));
  await member.retryInTwoHours(await broker.send({ body: "failed" }));
  const page = await openTab(t, browser, `${broker.url}/#messages`);
  const dialog = page.getByRole("dialog");
  const explains = async (body, fate) => {
    await press(page.getByRole("row", { name: body }), "Details");
    await sees(dialog, fate);
    assert.equal(await dialog.getByText("has committed").count(), body === "consumed" ? 1 : 0);
    await press(dialog, "Close");
  };
  await explains("consumed", "That lane has committed it.");
  await explains("given up", "failed to consume it, and it is a dead letter.");
  await explains("failed", "failed to consume it, and it waits for a retry.");
  await broker.call("POST", "/clock/advance", { millis: 7_200_000 });
  await explains("failed", "failed to consume it, and it was retried.");
});

test("an unmarked dead letter is resent unmarked, and is shown as resent", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders:1");
  const member = await broker.join("old");
  await broker.join("canary", "gray");
  await member.giveUp(await broker.send({ body: "resent", keys: [randomUUID()] }));
  await member.giveUp(await broker.send({ body: "left alone" }));
  await broker.call("PUT", "/topics/Orders/rules/gray", { percent: 100 });
  const page = await openTab(t, browser, `${broker.url}/#dead-letters`);
  const note = page.getByRole("row").locator("mark");
  for (const [topic, text] of [
    ["Orders", "Resent"],
    ["%RETRY%Billing", "Resent 2 times"],
  ]) {
    await press(page.getByRole("row", { name: "resent" }), "Resend");
    await page.getByLabel("Send to").selectOption(topic);
    await confirm(page, "Resend");
    await shows(note, text);
  }
  for (const path of ["/topics/Orders/messages", RETRIES]) {
    const copy = (await broker.call("GET", path)).messages.at(-1);
    assert.deepEqual([copy.body, copy.mark], ["resent", null]);
  }
  await page.reload();
  await shows(note, "Resent 2 times");
});

test("the search form always names the topic whose messages are shown", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders", "--topic", "Refunds");
  await broker.send({ body: "an order" });
  await broker.call("POST", "/topics/Refunds/messages", { body: "a refund", keys: ["k"] });
  const page = await openTab(t, browser, `${broker.url}/#messages?topic=Orders`);
  const fields = ["Topic", "Key"].map((name) => page.getByLabel(name, { exact: true }));
  const names = async (body, values) => {
    await sees(page.getByRole("table"), body);
    assert.deepEqual(await Promise.all(fields.map((field) => field.inputValue())), values);
  };
  await fields[1].fill("k");
  await fields[0].selectOption("Refunds");
  await names("a refund", ["Refunds", "k"]);
  await page.goBack();
  await names("an order", ["Orders", ""]);
  await page.goForward();
  await names("a refund", ["Refunds", "k"]);
});

test("a topic that does not exist is not called empty", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders");
  const page = await openTab(t, browser, `${broker.url}/#messages?topic=Orders`);
  await sees(page, "Orders has no messages");
  await page.goto(`${broker.url}/#messages?topic=Odrers`);
  await sees(page, "There is no topic Odrers");
  await page.goto(`${broker.url}/#messages?topic=Missing&key=k`);
  await sees(page, "There is no topic Missing");
});

test("a message is sent with properties and a delay", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders");
  const page = await openTab(t, browser, `${broker.url}/#messages`);
  const refusal = page.getByRole("dialog").getByRole("alert");
  await press(page, "Send a message");
  await page.getByLabel("Delay").fill("3600");
  await confirm(page, "Send", { Body: "later", Properties: "a=1\ncity" });
  await sees(refusal, 'Property 2 has no "="');
  await confirm(page, "Send", { Properties: "a=1\na=2" });
  await sees(refusal, "The property a is given twice");
  await confirm(page, "Send", { Properties: "city = Oslo\n\nsum=1+1=2\n" });
  await sees(page.getByRole("status"), "It arrives in 1 h 0 min.");
  assert.deepEqual((await broker.call("GET", "/topics/Orders/messages")).messages, []);
  await broker.call("POST", "/clock/advance", { millis: 3_601_000 });
  const [{ properties }] = (await broker.call("GET", "/topics/Orders/messages")).messages;
  assert.deepEqual([properties.city, properties.sum], ["Oslo", "1+1=2"]);
});

test("pages are turned in both directions", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders");
  for (let i = 1; i <= 80; i++) await broker.send({ body: String(i) });
  const page = await openTab(t, browser, `${broker.url}/#messages`);
  for (const [link, first] of [
    ["Older", "55"],
    ["Older", "30"],
    ["Older", "5"],
    ["Newer", "30"],
    ["Newer", "55"],
    ["Newer", "80"],
    ["Older", "55"],
    ["Newest", "80"],
  ]) {
    await visit(page, link);
    await shows(page.locator(".excerpt.body").first(), first);
  }
  assert.deepEqual(await page.locator(".paging a").allTextContents(), ["Older"]);
});

test("long keys and names push no button out of sight", async (t) => {
  const longTopic = "T".repeat(127);
  const broker = await startBroker(t, "--topic", "Orders:1", "--topic", longTopic);
  const member = await broker.join("c".repeat(200));
  broker.consume("other", { topics: [`${longTopic}:${"t".repeat(200)}`] });
  const long = { body: "b".repeat(200), tag: "t".repeat(80), keys: [randomUUID(), randomUUID()] };
  await member.giveUp(await broker.send(long));
  const later = { body: "m", properties: { DELAY: "18" } };
  await broker.call("POST", `/topics/${longTopic}/messages`, later);
  await broker.call("POST", "/faults", { requests: "send", effect: { code: 1 }, topic: longTopic });
  const page = await openTab(t, browser, broker.url);
  const overflowing = (all) => all.filter((each) => each.scrollWidth > each.clientWidth).length;
  for (const [address, text] of [
    ["#messages", "Details"],
    ["#group?name=Billing", "t".repeat(200)],
    ["#timers", "Answers code 1"],
    ["#dead-letters", "Resend"],
  ]) {
    await page.goto(`${broker.url}/${address}`);
    await sees(page.getByRole("table"), text);
    for (const width of [800, 1280]) {
      await page.setViewportSize({ width, height: 720 });
      const count = await page.locator("html, .scrolls").evaluateAll(overflowing);
      assert.equal(count, 0, `${address} at ${width} px`);
    }
  }
});
