// A canary is called healthy only while the console has reason to say so.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { launchBrowser, openTab, startBroker, until } from "./rig.js";
import { figure, press, sees, shows } from "./steps.js";

const browser = await launchBrowser();
after(() => browser.close());

/** Opens Billing's page, with a canary that is healthy so far. */
async function watchCanary(t) {
  const broker = await startBroker(t, "--topic", "Orders:1");
  await broker.join("old");
  const canary = await broker.join("canary", "gray");
  const page = await openTab(t, browser, `${broker.url}/#group?name=Billing`);
  await sees(page, "Canary is healthy");
  return { broker, canary, page, verdict: page.locator(".verdict") };
}

test("a canary whose lag grows is not healthy, though it falls at each commit", async (t) => {
  const { broker, canary, page, verdict } = await watchCanary(t);
  let committed = 0;
  let lag = 0;
  await until("the growth is noticed", async () => {
    for (let i = 0; i < 10; i++) await broker.send({ lane: "gray" });
    await shows(figure(page, "gray", "Lag"), String((lag += 10)));
    await canary.commit((committed += 3));
    await shows(figure(page, "gray", "Lag"), String((lag -= 3)));
    return (await page.getByText("Lane gray is not catching up").count()) > 0;
  });
  assert.equal(await verdict.textContent(), "Worth a look");

  await page.reload();
  assert.notEqual(await verdict.textContent(), "Canary is healthy");
  await canary.commit(committed + lag);
  await shows(verdict, "Canary is healthy");
});

test("a canary that sends its messages to the dead letter queue is not healthy", async (t) => {
  const { broker, canary, page, verdict } = await watchCanary(t);
  await canary.giveUp(await broker.send({ lane: "gray" }));
  await canary.giveUp(await broker.send({ lane: "gray" }));
  await sees(page, "Lane gray has just sent 2 messages to the dead letter queue");
  await shows(figure(page, "gray", "Lag"), "0");
  assert.equal(await verdict.textContent(), "Worth a look");
});

test("a canary whose retries do not wait is not healthy either", async (t) => {
  const { broker, page } = await watchCanary(t);
  await broker.call("POST", "/topics/%25RETRY%25Billing/messages", {
    body: "failed",
    properties: { RETRY_TOPIC: "Orders", GRAY_LANE: "gray" },
  });
  await sees(page, "Lane gray has just failed messages");
});

test("verdicts are taken back when the server hangs, and requests time out", async (t) => {
  const { broker, page, verdict } = await watchCanary(t);
  const overview = await openTab(t, browser, broker.url);
  await sees(overview, "Every canary is healthy");
  await press(page, "Promote");
  await sees(page.getByRole("dialog"), "The lane has drained");
  const changing = await openTab(t, browser, `${broker.url}/#messages`);
  await press(changing, "Send a message");
  await changing.getByLabel("Body").fill("m");

  broker.hang();
  await press(changing.getByRole("dialog"), "Send");
  await sees(page.locator("#trouble"), "The server is slow to answer");
  await shows(verdict, "No verdict yet");
  await sees(page.getByRole("dialog"), "lag is unknown");
  await shows(overview.locator("h1"), "No verdict yet");
  assert.equal(await overview.getByText("healthy").count(), 0);
  await sees(changing.getByRole("dialog"), "within 30 s. The change may still have been made");

  broker.resume();
  await shows(verdict, "Canary is healthy");
  await broker.stop();
  await sees(page.locator("#trouble"), "does not answer");
  await shows(verdict, "No verdict yet");
});
