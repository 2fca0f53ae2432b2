// A dialog does what it says, and says what it did.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { launchBrowser, openTab, startBroker, startServer, until } from "./rig.js";
import { confirm, figure, press, sees, shows } from "./steps.js";

const browser = await launchBrowser();
after(() => browser.close());

const openGroup = (t, server) => openTab(t, browser, `${server.url}/#group?name=Billing`);

test("removing a flag leaves every other flag", async (t) => {
  const broker = await startBroker(t, "--group", "Billing");
  const others = [
    { client: "canary-1", group: "Billing", lane: "gray" },
    { client: "canary-2", group: null, lane: "gray" },
    { client: "*can*", group: "Shipping", lane: "gray" },
  ];
  const own = { client: "*can*", group: "Billing", lane: "gray" };
  for (const flag of [...others, own, { ...own, group: null }])
    await broker.call("PUT", "/flags", flag);
  const page = await openGroup(t, broker);
  for (const [holdsFor, left] of [
    ["Every group", [...others, own]],
    ["This group", others],
  ]) {
    const row = page.getByRole("row", { name: `*can* gray ${holdsFor}` });
    await press(row, "Remove");
    await confirm(page, "Remove");
    await row.waitFor({ state: "detached" });
    assert.deepEqual((await broker.call("GET", "/policy")).flags, left);
  }
});

test("0% removes a rule that was added after the dialog opened", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders");
  await broker.join("old");
  const page = await openGroup(t, broker);
  await press(page, "Set percentage: Orders");
  await broker.call("PUT", "/topics/Orders/rules/gray", { percent: 50 });
  await sees(page.getByRole("dialog"), 'It replaces the rule "50% of keys"');
  await page.getByLabel("Percentage of keys").fill("0");
  await confirm(page, "Set");
  await sees(page.getByRole("status"), "Orders marks 0% of keys gray");
  assert.deepEqual((await broker.call("GET", "/policy")).rules, []);
});

test("a change that cannot be stopped offers no Cancel while it works", async (t) => {
  const broker = await startBroker(t, "--group", "Billing");
  const page = await openGroup(t, broker);
  const dialog = page.getByRole("dialog");
  await press(page, "Flag a client");
  broker.hang();
  await confirm(page, "Flag", { Client: "a", Lane: "no such lane" });
  await sees(dialog, "Working…");
  await page.keyboard.press("Escape");
  await page.keyboard.press("Escape");
  assert.deepEqual(await dialog.getByRole("button").allTextContents(), ["Working…"]);
  broker.resume();
  await sees(dialog.getByRole("alert"), "no such lane");
  assert.deepEqual(await dialog.getByRole("button").allTextContents(), ["Cancel", "Flag"]);

  // Leaving the page closes the dialog, and the outcome is still told.
  broker.hang();
  await confirm(page, "Flag");
  await page.evaluate(() => (location.hash = "#timers"));
  await dialog.waitFor({ state: "detached" });
  broker.resume();
  await sees(page.getByRole("status"), "Flag a client failed");
});

test("Cancel stops a promotion that waits for its lane", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders:1");
  await broker.join("old");
  const canary = await broker.join("canary", "gray");
  await broker.send({ lane: "gray" });
  const page = await openGroup(t, broker);
  await press(page, "Promote");
  await Promise.all([page.waitForRequest(/promote$/), confirm(page, "Promote")]);
  await page.waitForResponse(/groups$/);
  await press(page.getByRole("dialog"), "Cancel");
  await sees(page.getByRole("status"), "cancelled");
  await page.waitForResponse(/groups$/);

  await canary.commit(1);
  await shows(figure(page, "gray", "Lag"), "0");
  // A promotion that still waited would have ended the lane before these two readings.
  await page.waitForResponse(/groups$/);
  await page.waitForResponse(/groups$/);
  assert.deepEqual((await broker.call("GET", "/policy")).flags, []);
});

test("Roll back warns of the messages that normal will skip", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders:1", "--topic", "Refunds:1");
  broker.consume("old", { topics: ["Orders:paid"] });
  const canary = broker.consume("canary", { lane: "gray", topics: ["Orders", "Refunds"] });
  await broker.call("POST", "/groups/Billing/wait", { until: { members: 2 } });
  await canary.stop();
  await broker.call("POST", "/groups/Billing/wait", { until: { members: 1 } });
  for (const tag of ["paid", "new", "new"]) await broker.send({ lane: "gray", tag });
  const page = await openGroup(t, broker);
  const dialog = page.getByRole("dialog");
  await press(page, "Roll back");
  await sees(dialog, 'Normal will skip 2 messages in Orders, as its filter is "paid".');

  await broker.call("POST", "/topics/Refunds/messages", { body: "m", lane: "gray" });
  await confirm(page, "Roll back");
  await sees(dialog, "Normal will skip 1 message in Refunds, as it does not read that topic.");
  await sees(dialog.getByRole("alert"), "Nothing has changed yet");
  assert.equal((await broker.call("GET", "/groups/Billing")).lanes[1].owed, 4);

  await confirm(page, "Roll back");
  await sees(page.getByRole("status"), "takes over 1 message. It skips 3 other messages");
});

test("with a broker down, Promote does not say that the lane has drained", async (t) => {
  const nameServer = await startServer(t, "namesrv");
  const flags = ["-n", nameServer.namesrv, "--topic", "Orders:1", "--set"];
  const first = await startServer(t, "broker", ...flags, "brokerName=a");
  const second = await startServer(t, "broker", ...flags, "brokerName=b");
  await until("both have registered", async () => {
    const { brokers } = await nameServer.call("GET", "/brokers");
    return brokers.filter(({ state }) => state === "up").length === 2;
  });
  await first.join("canary", "gray");
  await second.join("canary", "gray");
  await second.send({ lane: "gray" });
  const page = await openGroup(t, nameServer);
  const dialog = page.getByRole("dialog");
  await press(page, "Promote");
  await sees(dialog, "1 message left to drain");
  await second.stop();
  await sees(dialog, "The lane's lag on b is unknown");
  assert.equal(await dialog.getByText("has drained").count(), 0);
});
