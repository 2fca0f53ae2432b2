// Uses the console in Chromium as an operator would, against a real broker and real consumers.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { launchBrowser, openTab, startBroker, startServer, until } from "./rig.js";
import { confirm, figure, press, sees, shows, visit } from "./steps.js";

const HOSTILE = `<img src=x onerror="alert(1)"><script>alert(2)</script>`;
const HOSTILE_CLIENT = `<img/src=x/onerror=alert(3)>&"#`;

const browser = await launchBrowser();
after(() => browser.close());

test("a release is watched, refused, rolled back and promoted", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders", "--topic", "Refunds");
  const page = await openTab(t, browser, broker.url);
  const dialog = page.getByRole("dialog");
  await sees(page, "No consumer group has connected yet");

  const old = broker.consume("old");
  await sees(page, "No canary is running");
  const faulty = broker.consume("faulty", { lane: "gray", topics: ["Orders:paid", "Refunds"] });
  await sees(page, "subscribes differently from normal on 2 topics");

  await visit(page, "Billing");
  const subscriptions = page.getByRole("region", { name: "Subscriptions" });
  await sees(subscriptions.getByRole("row", { name: "Orders * paid" }), "changed");
  await sees(subscriptions.getByRole("row", { name: "Refunds none *" }), "added");

  await press(page, "Set percentage: Orders");
  await dialog.getByLabel("Percentage").fill("100");
  await confirm(page, "Set");
  await sees(page, "Marks 100% of keys gray");
  await broker.call("POST", "/topics/Orders/messages", { body: "by rule", tag: "paid" });
  await faulty.prints("by rule");
  await page
    .getByRole("group", { name: "Lane gray" })
    .getByRole("img", { name: /at most (?!0 )/ })
    .waitFor();

  await press(page, "Promote");
  await confirm(page, "Promote");
  await sees(dialog.getByRole("alert"), "Refunds");
  await press(dialog, "Cancel");

  await broker.call("POST", "/groups/Billing/wait", { until: "drained" });
  await faulty.stop();
  await shows(figure(page, "gray", "Members"), "0");
  await broker.call("POST", "/topics/Orders/messages", { body: "left behind", tag: "paid" });
  await shows(figure(page, "gray", "Lag"), "1");
  await press(page, "Roll back");
  await confirm(page, "Roll back");
  await sees(page.getByRole("status"), "normal takes over 1 message");
  await old.prints("left behind");
  assert.ok(!old.output().includes("by rule"));

  const fixed = broker.consume("fixed");
  await press(page, "Change lane: fixed");
  await confirm(page, "Flag");
  await page
    .getByRole("region", { name: "Members" })
    .getByRole("row", { name: /^fixed gray \d/ })
    .waitFor();
  await sees(page, "Canary is healthy");

  // While pulls fail, the lane cannot drain.
  await broker.call("POST", "/faults", { requests: "pull", effect: { code: 1 }, topic: "Orders" });
  await until("a message stays unconsumed", async () => {
    await broker.call("POST", "/topics/Orders/messages", { body: "to drain" });
    return (await broker.call("GET", "/groups/Billing")).lanes[1].owed > 8;
  });
  await press(page, "Promote");
  await confirm(page, "Promote");
  await sees(dialog, "left to drain");
  await broker.call("DELETE", "/faults");
  await sees(page.getByRole("status"), "Promoted 1 client. Lane gray has ended.");
  await fixed.prints("to drain");
  await sees(page, "No canary");
});

test("a canary that fails its messages is worth a look until they are retried", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders", "--group", "Billing");
  broker.consume("old");
  const canary = broker.consume("canary", { lane: "gray" });
  const page = await openTab(t, browser, `${broker.url}/#group?name=Billing`);
  await broker.call("POST", "/groups/Billing/wait", { until: { members: 2 } });
  await sees(page, "Canary is healthy");
  await broker.call("POST", "/topics/%25RETRY%25Billing/messages", {
    body: "failed once",
    properties: { DELAY: "18", RETRY_TOPIC: "Orders", GRAY_LANE: "gray" },
  });
  await sees(page, "Lane gray has 1 failed message waiting for a retry");
  await shows(figure(page, "gray", "Retries"), "1");
  await shows(figure(page, "normal", "Retries"), "0");
  await press(page, "Promote");
  await sees(page.getByRole("dialog"), "drained, with 1 failed message waiting");
  await press(page, "Cancel");
  await broker.call("POST", "/clock/advance", { millis: 7_200_000 });
  await canary.prints("failed once");
  await sees(page, "Canary is healthy");
});

test("a topic that a release dropped is forgotten", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders", "--topic", "Refunds");
  const old = broker.consume("old", { topics: ["Orders", "Refunds"] });
  await broker.call("POST", "/topics/Refunds/messages", { body: "read" });
  await old.prints("read");
  await old.stop();
  broker.consume("new");
  await broker.call("POST", "/topics/Refunds/messages", { body: "unread" });
  const page = await openTab(t, browser, `${broker.url}/#group?name=Billing`);
  await sees(page.locator("code"), "graymq topic forget Refunds --group Billing");
  assert.equal(await page.getByRole("button", { name: "Forget" }).count(), 1);
  await press(page, "Forget: Refunds");
  await confirm(page, "Forget");
  await sees(page.getByRole("status"), "and skipped 1 unconsumed message");
  await sees(page, "No canary");
});

test("hostile text stays text, and a message is found and explained", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders");
  const canary = broker.consume(HOSTILE_CLIENT, { lane: "gray" });
  const page = await openTab(t, browser, `${broker.url}/#group?name=Billing`);
  const dialog = page.getByRole("dialog");
  const injected = page.locator(":is(main, dialog) :is(img, script)");
  await sees(page.getByRole("region", { name: "Members" }), HOSTILE_CLIENT);
  assert.equal(await injected.count(), 0);

  await broker.call("POST", "/topics/Orders/messages", { body: "another" });
  await visit(page, "Messages");
  await press(page, "Send a message");
  await confirm(page, "Send", { Body: HOSTILE, Tag: "<b>tag</b>", Keys: "a&b=#1", lane: "gray" });
  await canary.prints("onerror");
  await sees(page.getByRole("table"), HOSTILE);
  await sees(page.getByRole("table"), "<b>tag</b>");

  await page.getByRole("textbox", { name: "Key" }).fill("a&b=#1");
  await press(page, "Search");
  await page.getByText("another").waitFor({ state: "detached" });
  await press(page, "Details");
  await sees(dialog, "Billing sends it from Orders to gray, as its lane has claimed this queue");
  assert.equal(await dialog.locator("pre").textContent(), HOSTILE);
  assert.equal(await injected.count(), 0);
});

test("a dead letter is resent to its own group and lane", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders", "--group", "Billing");
  const canary = broker.consume("canary", { lane: "gray" });
  const page = await openTab(t, browser, `${broker.url}/#dead-letters`);
  await sees(page, "There are no dead letters");
  await broker.call("POST", "/groups/Billing/wait", { until: { members: 1 } });
  await broker.call("POST", "/topics/%25DLQ%25Billing/messages", {
    body: "gave up",
    tag: "paid",
    lane: "gray",
    properties: { RETRY_TOPIC: "Orders", region: "eu" },
  });
  await page.reload();
  await press(page, "Resend");
  await confirm(page, "Resend");
  await canary.prints("gave up");
  const [copy] = (await broker.call("GET", "/topics/%25RETRY%25Billing/messages")).messages;
  assert.deepEqual(
    [copy.tag, copy.mark.lane, copy.properties.RETRY_TOPIC, copy.properties.region],
    ["paid", "gray", "Orders", "eu"],
  );
  assert.deepEqual((await broker.call("GET", "/topics/Orders/messages")).messages, []);
});

test("timers and faults are shown while they last", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders");
  const { id } = await broker.call("POST", "/topics/Orders/messages", {
    body: "later",
    properties: { TIMER_DELAY_SEC: "3600" },
  });
  await broker.call("POST", "/faults", { requests: "send", effect: { code: 14 } });
  const page = await openTab(t, browser, `${broker.url}/#timers`);
  await sees(page, id);
  await sees(page, "Answers code 14");
  await press(page, "Clear faults");
  await confirm(page, "Clear");
  await sees(page, "No fault is set");
  await broker.call("POST", "/clock/advance", { millis: 3_600_000 });
  await sees(page, "No message is waiting");
  await broker.stop();
  await sees(page.getByRole("alert"), "does not answer");
});

test("a cluster is shown through its name server, and is not healthy with a broker down", async (t) => {
  const nameServer = await startServer(t, "namesrv");
  const page = await openTab(t, browser, nameServer.url);
  await sees(page.locator("main code"), "graymq broker -n");
  const flags = ["-n", nameServer.namesrv, "--topic", "Orders", "--set"];
  await startServer(t, "broker", ...flags, "brokerName=a");
  const second = await startServer(t, "broker", ...flags, "brokerName=b");
  nameServer.consume("old");
  nameServer.consume("canary", { lane: "gray" });
  await sees(page, "Every canary is healthy");

  await second.stop();
  await sees(page, "Nothing is known of its messages on b");
  await sees(page, "1 group to look at");
  await visit(page, "Messages");
  await sees(page.getByRole("main"), "Broker b cannot be reached");
});

test("the keyboard keeps its place through refreshes, in a narrow window", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders");
  broker.consume("m");
  const page = await openTab(t, browser, `${broker.url}/#group?name=Billing`);
  await page.setViewportSize({ width: 360, height: 700 });
  const focused = () => page.evaluate(() => document.activeElement.ariaLabel);
  await sees(page, "Change lane");
  await until("Tab reaches the member", async () => {
    await page.keyboard.press("Tab");
    return (await focused()) === "Change lane: m";
  });
  broker.consume("a");
  broker.consume("a");
  await sees(page, "Needs attention");
  assert.equal(await focused(), "Change lane: m");

  await page.keyboard.press("Enter");
  await sees(page.getByRole("dialog"), "Flag a client");
  await page.keyboard.press("Escape");
  await until("the focus is back", async () => (await focused()) === "Change lane: m");
  const overflowing = (all) => all.filter((each) => each.scrollWidth > each.clientWidth).length;
  assert.equal(await page.locator("html, .scrolls").evaluateAll(overflowing), 0);
});

test("the token is asked for, and kept for the tab only", async (t) => {
  const broker = await startBroker(t, "--http-token", "s3cret");
  const page = await openTab(t, browser, broker.url);
  const enter = async (token) => {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  };
  await enter("guess");
  await sees(page, "That token is wrong");
  await enter(" s3cret ");
  await sees(page, "No consumer group has connected yet");
  await page.reload();
  await sees(page, "No consumer group has connected yet");
  assert.deepEqual(await page.evaluate(() => [localStorage.length, document.cookie]), [0, ""]);
});
