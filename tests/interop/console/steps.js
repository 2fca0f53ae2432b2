// What a user does and sees on a page.

import { until } from "./rig.js";

export const sees = (scope, text) => scope.getByText(text).first().waitFor();
export const press = (scope, name) => scope.getByRole("button", { name }).first().click();
export const visit = (page, name) => page.getByRole("link", { name, exact: true }).first().click();
export const figure = (page, lane, name) =>
  page.getByRole("group", { name: `Lane ${lane}` }).locator(`dt:text-is("${name}") + dd`);
export const shows = (locator, text) =>
  until(`${locator} shows ${text}`, async () => (await locator.textContent()) === text);

/** Fills in the open dialog, and confirms it. */
export async function confirm(page, verb, fields = {}) {
  const dialog = page.getByRole("dialog");
  for (const [name, value] of Object.entries(fields))
    await dialog.getByRole("textbox", { name }).fill(value);
  await press(dialog, verb);
}
