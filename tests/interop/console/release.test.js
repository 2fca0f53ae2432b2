// A release is steered from the console, which shows the server's verdict and no other.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { launchBrowser, openTab, startBroker } from "./rig.js";
import { confirm, press, sees, shows, visit } from "./steps.js";

const browser = await launchBrowser();
after(() => browser.close());

const region = (page, name) => page.getByRole("region", { name, exact: true });
const seesFigures = (page, title, stable, canary) =>
  region(page, "Release")
    .getByRole("row", { name: `${title} ${stable} ${canary}`, exact: true })
    .waitFor();
const commandsOf = (page) => region(page, "Release history").locator("code").allTextContents();

test("a release is started, weighed and finished", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders");
  const old = broker.consume("old", { topics: ["Orders:paid"] });
  const page = await openTab(t, browser, `${broker.url}/#group?name=Billing`);
  const dialog = page.getByRole("dialog");
  const verdict = page.locator("main .verdict");
  await sees(region(page, "Members"), "old");

  await press(page, "Start a release");
  await confirm(page, "Start", { Weight: "150" });
  await sees(dialog.getByRole("alert"), "from 0 to 100");
  await confirm(page, "Start", { Weight: "12.25" });
  await sees(region(page, "Release"), "The weight of gray is 12.25%");
  await shows(verdict, "Too early to tell");

  const canary = broker.consume("new", { topics: ["Orders:paid||shipped"] });
  await seesFigures(page, "Members", 1, 1);
  assert.equal(await page.getByRole("button", { name: /Promote|Roll back/ }).count(), 0);
  await press(page, "Finish");
  await sees(dialog, "Too early to tell");
  await confirm(page, "Finish");
  await sees(dialog.getByRole("alert"), "too early");
  await press(dialog, "Cancel");

  await press(page, "Set weight");
  await confirm(page, "Set", { Weight: "100" });
  await sees(page.getByRole("status"), "The canary's weight is 100%");
  for (let i = 0; i < 20; i++) await broker.send({ tag: "paid" });
  await seesFigures(page, "Consumed", 0, 20);
  // With plain lanes, the console would warn of the changed filter.
  await shows(verdict, "Canary is healthy");

  await press(page, "Finish");
  await confirm(page, "Finish");
  await sees(region(page, "Release"), "old is paused");
  await broker.send({ tag: "shipped", body: "after the finish" });
  await canary.prints("after the finish");
  assert.equal(old.output(), "");
  assert.deepEqual(await commandsOf(page), ["finish", "weight", "start"]);
});

test("a failing canary is unhealthy on a new page too, and is aborted", async (t) => {
  const broker = await startBroker(t, "--topic", "Orders:1");
  const old = broker.consume("old");
  await broker.call("POST", "/groups/Billing/wait", { until: { members: 1 } });
  await broker.call("POST", "/groups/Billing/release/start", { weight: 100 });
  const canary = await broker.join("canary", "gray");
  for (let i = 0; i < 20; i++) await canary.retryInTwoHours(await broker.send());
  await broker.send({ body: "left behind" });

  const page = await openTab(t, browser, broker.url);
  const verdict = page.locator("main .verdict");
  await shows(verdict, "Canary is unhealthy");
  await visit(page, "Billing");
  const { reasons } = await broker.call("GET", "/groups/Billing/release/check");
  await sees(page, reasons[0]);
  await seesFigures(page, "Failure rate", "0%", "100%");
  await seesFigures(page, "Lag", 0, 1);
  await page.setViewportSize({ width: 360, height: 700 });
  const overflowing = (all) => all.filter((each) => each.scrollWidth > each.clientWidth).length;
  assert.equal(await page.locator("html, .scrolls").evaluateAll(overflowing), 0);

  broker.hang();
  await shows(verdict, "No verdict yet");
  broker.resume();

  await press(page, "Abort");
  await confirm(page, "Abort");
  await sees(page.getByRole("status"), "Stable takes over a backlog of 1 message.");
  await old.prints("left behind");
  await sees(region(page, "Release"), "canary is paused");

  await press(page, "Clear");
  await confirm(page, "Clear");
  await sees(page.getByRole("dialog").getByRole("alert"), "paused");
  assert.deepEqual(await commandsOf(page), ["abort", "start"]);
});
